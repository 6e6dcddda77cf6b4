"""experiment_logs.txt: each config and each `add_scalars` call, as text for people to read."""

from __future__ import annotations

import functools
import itertools
import json
import time
from collections.abc import Sequence
from pathlib import Path

from sglog.format import AppendFile, Record, ScalarPoint, ScalarRow, layout


class TextLog(AppendFile):
    """Appends to the run's text log, which all of its launches share."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder / layout.TEXT_LOG)
        if self.path.is_file() and self.path.stat().st_size:
            with self.path.open("rb") as file:
                file.seek(-1, 2)
                if file.read() != b"\n":  # the last launch was killed in mid-line
                    self.add(b"\n")

    def write_config(self, record: Record) -> None:
        """Queue a config record as indented JSON."""
        text = json.dumps(record.value, indent=2, ensure_ascii=False)
        self._line(record.time, f"config {_one_line(record.tag)}: {text}")

    def write_row(self, row: ScalarRow) -> None:
        """Queue the scalars of one call as one line."""
        self._line(row.time, _section(row.columns.axis, row.step, row.columns.tags, row.values))

    def write_points(self, points: Sequence[ScalarPoint]) -> None:
        """Queue one line for a call whose scalars are at different steps."""
        sections = []
        for (axis, step), together in itertools.groupby(points, lambda point: point[2:4]):
            tags, *_, values = zip(*together, strict=True)
            sections.append(_section(axis, step, tags, values))
        self._line(points[0][4], "  ".join(sections))

    def _line(self, at: float, text: str) -> None:
        self.add(f"{_stamp(int(at))}  {text}\n".encode())


def _section(axis: str, step: int, tags: tuple[str, ...], values: tuple[float, ...]) -> str:
    return f"[{_one_line(axis)} {step}]  {_template(tags) % values}"


@functools.lru_cache(maxsize=256)
def _template(tags: tuple[str, ...]) -> str:
    return "  ".join(f"{_one_line(tag).replace('%', '%%')}: %.8g" for tag in tags)


@functools.lru_cache(maxsize=1)
def _stamp(second: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(second))


def _one_line(text: str) -> str:
    return text if text.isprintable() else repr(text)
