"""Tags that say how far in the records a run has got, so that nothing is sent twice."""

from __future__ import annotations

import re
from collections.abc import Mapping

from sglog.records import Position

METRICS = "sglog.sent.metrics"
ARTIFACTS = "sglog.sent.artifacts"


def mark(run_id: str, position: Position) -> str:
    return f"{run_id}:{position.segment}:{position.offset}"


def marked(tags: Mapping[str, str], name: str, run_id: str) -> Position:
    match = re.fullmatch(rf"{re.escape(run_id)}:(\d+):(\d+)", tags.get(name, ""))
    return Position(int(match[1]), int(match[2])) if match else Position()


def both(tags: Mapping[str, str], run_id: str) -> tuple[Position, Position]:
    return marked(tags, METRICS, run_id), marked(tags, ARTIFACTS, run_id)
