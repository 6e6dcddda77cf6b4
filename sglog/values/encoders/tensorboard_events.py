"""The tensorboard kind: a finished `Event`, for what no other backend can show."""

from __future__ import annotations

import base64
from typing import Any

from sglog.values.payload import Encoded

_INLINE_BYTES = 2**14  # so that a small event needs no file, and keeps its place among the records


def event_payload(event: Any, run: str = ".") -> Encoded:
    """Return the payload for an `Event` in the sub-run `run`. Its record gives time and step."""
    data, meta = event.SerializeToString(), {} if run == "." else {"tensorboard": {"run": run}}
    if len(data) > _INLINE_BYTES:
        return Encoded("tensorboard", data=data, suffix=".pb", meta=meta)
    return Encoded("tensorboard", base64.b64encode(data).decode(), meta=meta)
