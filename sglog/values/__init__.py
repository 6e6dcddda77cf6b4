"""User input to payloads: each kind is checked and snapshotted on the calling thread.

The functions are loaded on first use, so that logging numbers needs neither numpy nor Pillow.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sglog.values.audio import audio_payload as audio_payload
    from sglog.values.figures import figure_payload as figure_payload
    from sglog.values.graphs import graph_payload as graph_payload
    from sglog.values.histograms import histogram_payload as histogram_payload
    from sglog.values.images import grid_payload as grid_payload
    from sglog.values.images import image_payload as image_payload
    from sglog.values.tables import table_payload as table_payload
    from sglog.values.video import video_payloads as video_payloads

_MODULES = {
    "audio_payload": "audio",
    "figure_payload": "figures",
    "graph_payload": "graphs",
    "grid_payload": "images",
    "histogram_payload": "histograms",
    "image_payload": "images",
    "table_payload": "tables",
    "video_payloads": "video",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(name)
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
