"""Reading the numbers behind a chart, such as a confusion matrix's counts, from a record."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

from sglog.format.kinds import KINDS
from sglog.format.records import Record
from sglog.values import unpack_archive


def data_file(kind: str, path: str, meta: Mapping[str, Any]) -> str | None:
    """Return the name of the file with a record's data, or None if its kind has no such file."""
    key = KINDS[kind].data_file
    return key and str(meta.get("files", {}).get(key, path))


def parse_data(name: str, contents: bytes) -> dict[str, Any]:
    """Return what the data file of this name holds. Raises ValueError if it is damaged."""
    return unpack_archive(contents) if name.endswith(".npz") else dict(json.loads(contents))


def read_data(record: Record) -> dict[str, Any]:
    """Return a record's data. Raises FileNotFoundError or ValueError if it is gone or damaged."""
    assert record.path is not None
    name = data_file(record.kind, record.path.name, record.meta)
    if name is None:
        return dict(record.value)
    return parse_data(name, record.path.with_name(PurePosixPath(name).name).read_bytes())


def curve_points(curve: Mapping[str, list[float]]) -> list[tuple[float, float]]:
    """Return a PR curve's precision and recall at each threshold that some score reaches."""
    rows = zip(curve["precision"], curve["recall"], curve["tp"], curve["fp"], strict=True)
    return [(precision, recall) for precision, recall, tp, fp in rows if tp + fp]
