"""The plotly kind: an interactive figure, as a web page and as plotly's JSON."""

from __future__ import annotations

import json
from typing import Any

import plotly.io

from sglog.values import wandb_internals
from sglog.values.foreign import is_plotly_figure
from sglog.values.payload import Deferred, Encoded

MAX_BYTES = 64 * 2**20
_BYTES_A_FIGURE = 2**20  # a guess for the writer's queue: the size is known only once encoded


def plotly_payload(figure: Any) -> Deferred:
    """Copy the data and layout of a plotly figure or a `wandb.Plotly`, for another thread."""
    is_own = is_plotly_figure(figure)
    copy = figure.to_dict() if is_own else json.loads(wandb_internals.read_file(figure)[0])
    return Deferred("plotly", lambda: _encode(copy), _BYTES_A_FIGURE)


def _encode(figure: dict[str, Any]) -> Encoded:
    data = plotly.io.to_json(figure, validate=False).encode()
    if len(data) > MAX_BYTES:
        raise ValueError(f"expected a figure of at most {MAX_BYTES:,} bytes, got {len(data):,}")
    # The page links to plotly.js, which would add several megabytes to every figure.
    page = plotly.io.to_html(figure, include_plotlyjs="cdn", validate=False, div_id="figure")
    return Encoded("plotly", data=page.encode(), suffix=".html", extra_files={"data.json": data})
