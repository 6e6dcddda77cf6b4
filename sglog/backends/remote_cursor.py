"""Text kept in a service that says how far in the records it has got, so nothing goes twice."""

from __future__ import annotations

import re

from sglog.format import Position


def format_cursor(run_id: str, position: Position) -> str:
    return f"{run_id}:{position.segment}:{position.offset}"


def parse_cursor(text: object, run_id: str) -> Position:
    """The start, unless it is a mark of this run."""
    match = re.fullmatch(rf"{re.escape(run_id)}:(\d+):(\d+)", str(text))
    return Position(int(match[1]), int(match[2])) if match else Position()
