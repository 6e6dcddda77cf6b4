"""ClearML's table of kinds, and how a record of each kind of media becomes events."""

from __future__ import annotations

import html
import itertools
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from sglog.backends.sender import Route
from sglog.format import Record, extra_files, preferring_mp4, read_data

Upload = Callable[[Path | bytes, str], dict[str, str]]
"""Stores a file under a name, and returns its "url" and "key"."""
Converter = Callable[[Record, Upload], list[dict[str, Any]]]
"""Gives a record's events, without their task, series, step and time."""

_SAMPLE = "training_debug_image"  # also for text, sound and video


def _sample(record: Record, upload: Upload) -> list[dict[str, Any]]:
    path = preferring_mp4(record).path
    assert path is not None
    events = [{"type": _SAMPLE, **upload(path, path.suffix)}]
    if caption := record.meta.get("caption"):
        events.append({"type": _SAMPLE, "variant": "caption", **upload(caption.encode(), ".txt")})
    return events


def _text(record: Record, upload: Upload) -> list[dict[str, Any]]:
    suffix = ".html" if record.meta.get("html") else ".txt"
    return [{"type": _SAMPLE, **upload(record.value.encode(), suffix)}]


def _plot(record: Record, trace: Mapping[str, object]) -> list[dict[str, Any]]:
    figure = {"data": [trace], "layout": {"title": _escaped(record.name)}}
    return [{"type": "plot", "plot_str": json.dumps(figure)}]


def _histogram(record: Record, upload: Upload) -> list[dict[str, Any]]:
    edges, counts = record.value["edges"], record.value["counts"]
    widths = [min(right - left, 1e308) for left, right in itertools.pairwise(edges)]
    name = f"{record.value['non_finite']} not finite"
    bars = {"type": "bar", "x": edges[:-1], "y": counts, "width": widths, "offset": 0, "name": name}
    return _plot(record, {**bars, "showlegend": record.value["non_finite"] > 0, "meta": edges})


def _table(record: Record, upload: Upload) -> list[dict[str, Any]]:
    """A cell with a picture or a sound is a link to its file."""
    assert record.path is not None
    table, files = json.loads(record.path.read_bytes()), extra_files(record)
    rows = [list(map(_escaped, row)) for row in table["rows"]]
    for entry in table.get("media", ()):
        url = html.escape(upload(files[entry["file"]], f"-{entry['file']}")["url"])
        rows[entry["row"]][entry["column"]] = f'<a href="{url}">{entry["kind"]}</a>'
    header, cells = list(map(_escaped, table["columns"])), list(zip(*rows, strict=True))
    return _plot(
        record, {"type": "table", "header": {"values": header}, "cells": {"values": cells}}
    )


def _plotly(record: Record, upload: Upload) -> list[dict[str, Any]]:
    return [{"type": "plot", "plot_str": json.dumps(read_data(record))}]


def _escaped(value: object) -> object:
    """Plotly takes tags in any text for markup."""
    text = json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value
    return html.escape(text, quote=False) if isinstance(text, str) else text


KIND_TABLE: Mapping[str, Route | Converter] = {
    "scalar": Route.SCALAR,
    "config": Route.CONFIG,
    "text": _text,
    "image": _sample,
    "video": _sample,
    "audio": _sample,
    "table": _table,
    "histogram": _histogram,
    "graph": _text,
    "plotly": _plotly,
    "alert": Route.ALERT,
    "summary": Route.SUMMARY,
    "checkpoint": Route.CHECKPOINT,
    "file": Route.FILE,
    "removal": Route.IGNORE,  # ClearML keeps a file that retention has deleted from the run folder
}
