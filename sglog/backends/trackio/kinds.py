"""Trackio's table of kinds, and how a record of each kind of media becomes a value in a row."""

from __future__ import annotations

import html
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from sglog.backends.sender import Route
from sglog.format import Record, extra_files, preferring_mp4

Attach = Callable[[Path | bytes], str]
"""Queues a file of the run folder, or a web page's bytes, and returns its path in Trackio."""
Converter = Callable[[Record, Attach], dict[str, Any]]
"""Gives a record's value in the form of `trackio.Image` and the like."""

_TEXT_PAGE = (
    '<!doctype html><meta charset="utf-8">'
    '<body style="background: white"><pre style="white-space: pre-wrap">\n{}</pre>'
)


def storable(text: str | bytes) -> Any:
    """Parse JSON. Integers beyond 64 bits become text, since Trackio would refuse the request."""
    return json.loads(text, parse_int=lambda n: int(n) if -(2**63) <= int(n) < 2**64 else n)


def _file(kind: str, /, **details: str) -> Converter:
    def convert(record: Record, attach: Attach) -> dict[str, Any]:
        assert record.path is not None
        path, caption = attach(record.path), record.meta.get("caption")
        return {"_type": f"trackio.{kind}", "file_path": path, "caption": caption, **details}

    return convert


def _video(record: Record, attach: Attach) -> dict[str, Any]:
    """Show a GIF as a picture, which moves. The dashboard's video player cannot play one."""
    return _file("video" if "mp4" in record.meta else "image")(preferring_mp4(record), attach)


def _text(record: Record, attach: Attach) -> dict[str, Any]:
    """Show plain text as a page. A report would join its lines and take `**` for markup."""
    if record.meta.get("markdown"):
        return {"_type": "trackio.markdown", "_value": record.value}
    is_page = record.meta.get("html")
    page = (record.value if is_page else _TEXT_PAGE.format(html.escape(record.value))).encode()
    return {"_type": "trackio.html", "file_path": attach(page), "caption": None}


def _histogram(record: Record, attach: Attach) -> dict[str, Any]:
    bins = record.value
    return {"_type": "trackio.histogram", "bins": bins["edges"], "values": bins["counts"]}


def _table(record: Record, attach: Attach) -> dict[str, Any]:
    """Show picture cells. A cell with a sound has the path of its file, since none can play."""
    assert record.path is not None
    table, files = storable(record.path.read_bytes()), extra_files(record)
    for entry in table.get("media", ()):
        if entry["kind"] == "html":  # the cell holds its source
            continue
        path = attach(files[entry["file"]])
        cell = {"_type": "trackio.image", "file_path": path, "caption": entry.get("caption")}
        table["rows"][entry["row"]][entry["column"]] = cell if entry["kind"] == "image" else path
    rows = [dict(zip(table["columns"], row, strict=True)) for row in table["rows"]]
    return {"_type": "trackio.table", "_value": rows}


KIND_TABLE: Mapping[str, Route | Converter] = {
    "scalar": Route.SCALAR,
    "config": Route.CONFIG,
    "text": _text,
    "image": _file("image"),
    "video": _video,
    "audio": _file("audio"),
    "table": _table,
    "histogram": _histogram,
    "graph": _text,
    "mesh": _file("object3d", format="glb", kind="mesh"),
    "plotly": _file("html"),
    "alert": Route.ALERT,
    "summary": Route.SUMMARY,
    "checkpoint": Route.CHECKPOINT,
    "file": Route.FILE,
    "removal": Route.REMOVAL,
}
