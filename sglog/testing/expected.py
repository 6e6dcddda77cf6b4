"""What a run folder says that a backend must hold, and how two series differ."""

from __future__ import annotations

import json
import math
import reprlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from sglog.backends import RunInfo
from sglog.format import KINDS, Manifest, Position, Record, curve_points, extra_files, read_data

Point = tuple[int, float | None, Any]
"""A step, a time in seconds if the backend keeps one, and a value."""

_SAME_TIME_SECONDS = 0.002
_MEDIA_CELL = object()  # each backend has its own way to refer to the file


class _OneOf(frozenset[bytes]):
    """The files that may stand for a value, such as a drawing and the clean picture under it."""


def run_info(folder: Path) -> RunInfo:
    """Return the `RunInfo` that a backend gets at the first launch of the run in `folder`."""
    manifest = Manifest.read(folder)
    assert manifest is not None
    return RunInfo(
        id=manifest.id,
        project_name=manifest.project_name,
        experiment_name=manifest.experiment_name,
        folder=folder,
        configs={},
        checkpoints={},
        launch_start=Position(),
        save_checkpoints=True,
    )


def point_of(record: Record, as_stored: Callable[[float], float]) -> Point:
    """Return a record as `BackendContract.read` must give it back."""
    value = record.value
    if record.kind == "scalar":
        value = as_stored(value)
    elif record.kind == "histogram":
        value = (value["edges"], value["counts"])
    elif record.kind == "table" and record.path:
        table = json.loads(record.path.read_bytes())
        for entry in table.get("media", ()):
            table["rows"][entry["row"]][entry["column"]] = _MEDIA_CELL
        value = (table["columns"], table["rows"])
    elif record.kind == "image" and record.path and "clean.png" in extra_files(record):
        value = _OneOf(
            path.read_bytes() for path in (record.path, extra_files(record)["clean.png"])
        )
    elif record.kind == "pr_curve":
        value = [tuple(map(as_stored, point)) for point in curve_points(value)]
    elif record.kind == "confusion_matrix":
        data = read_data(record)
        counts, names = data["counts"], data["class_names"]
        value = [(names[i], names[j], counts[i, j]) for i, j in zip(*counts.nonzero(), strict=True)]
    elif record.kind in ("embedding", "mesh"):
        value = read_data(record)["vertices" if record.kind == "mesh" else "vectors"].tolist()
    elif record.kind == "plotly":
        value = read_data(record)["data"]
    elif KINDS[record.kind].has_file and record.path:
        value = record.path.read_bytes()
    return record.step, record.time, value


def first_difference(expected: Iterable[Point], found: Iterable[Point]) -> str | None:
    """Describe the first difference between two series, or return None if they match.

    The points may come in any order of steps.
    """
    wanted, held = (sorted(points, key=lambda point: point[0]) for points in (expected, found))
    steps = [[point[0] for point in points] for points in (wanted, held)]
    if steps[0] != steps[1]:
        shown = list(map(reprlib.repr, steps))
        return f"expected {len(wanted)} points at {shown[0]}, found {len(held)} at {shown[1]}"
    for want, have in zip(wanted, held, strict=True):
        if not _is_same(want[2], have[2]):
            return f"at step {want[0]}, expected {want[2]!r:.200}, found {have[2]!r:.200}"
        if have[1] is not None and abs(have[1] - (want[1] or 0)) > _SAME_TIME_SECONDS:
            return f"at step {want[0]}, expected the time of the call, {want[1]}, found {have[1]}"
    return None


def _is_same(wanted: Any, held: Any) -> bool:
    if isinstance(wanted, list | tuple) and isinstance(held, list | tuple):
        return len(wanted) == len(held) and all(map(_is_same, wanted, held))
    if wanted is _MEDIA_CELL:
        return bool(held)
    if isinstance(wanted, _OneOf):
        return any(held == data for data in wanted)
    if isinstance(wanted, float) and math.isnan(wanted):
        return isinstance(held, float) and math.isnan(held)
    return bool(wanted == held)
