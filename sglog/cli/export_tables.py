"""The rows of a run's tables, for `sglog export --kind table`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from sglog.reading import Media
from sglog.reading.run import Run


def tables(run: Run, names: list[str]) -> Iterator[Media]:
    """Yield each step of each of the named tables."""
    return (run.media(name, step) for name in names for step in run.steps(name))


def columns_of(table: Media) -> list[str]:
    """Return the names of a table's columns."""
    columns: list[str] = json.loads(table.read())["columns"]
    return columns


def rows_of(table: Media) -> list[dict[str, Any]]:
    """Return each row as its cells by column."""
    contents = json.loads(table.read()) if table.value is None else table.value
    return [dict(zip(contents["columns"], row, strict=True)) for row in contents["rows"]]
