"""A run with kinds that no backend knows, as if they had just been added to the table of kinds."""

import io
import json
import time

from PIL import Image
from readers import RUN

import sglog
from sglog.format import KINDS, journal, layout
from sglog.format.kinds import Kind


def _png():
    Image.new("L", (2, 2)).save(data := io.BytesIO(), "png")
    return data.getvalue()


PNG, BLOB, WORDS = _png(), b"any bytes", "some words"
TABLE = {"columns": ["a"], "rows": [[1]]}
BLOB_NAME = layout.media_name("newfile", "newfile", 0, BLOB, ".bin")
_FILES = {
    "image": (PNG, ".png"),
    "table": (json.dumps(TABLE).encode(), ".json"),
    "file": (BLOB, ".bin"),
}


def leave_run(monkeypatch, fallbacks=("image", "table", "text", "file")):
    """Leave a closed run with a record for each fallback, whose kind and tag is `new<fallback>`."""
    sglog.TensorBoardLogger().close()
    lines = []
    for fallback in fallbacks:
        kind = f"new{fallback}"
        monkeypatch.setitem(KINDS, kind, Kind(kind, fallback in _FILES, fallback=fallback))
        fields = {"kind": kind, "tag": kind, "axis": "global_step", "step": 0, "time": time.time()}
        if fallback in _FILES:
            data, suffix = _FILES[fallback]
            fields["path"] = name = layout.media_name(kind, kind, 0, data, suffix)
            (RUN / name).parent.mkdir(parents=True, exist_ok=True)
            (RUN / name).write_bytes(data)
            fields["meta"] = {"height": 2, "width": 2}
        else:
            fields["value"] = WORDS
        lines.append(json.dumps(fields) + "\n")
    segment = max(journal.segments(RUN), default=0) + 1
    (RUN / layout.segment_name(segment)).write_text("".join(lines))
