"""The tags that hold a run's marks: one for its metrics, and one for its artifacts."""

from __future__ import annotations

from collections.abc import Mapping

from sglog.backends.remote_cursor import parse_cursor
from sglog.format import Position

METRICS = "sglog.sent.metrics"
ARTIFACTS = "sglog.sent.artifacts"


def read_both(tags: Mapping[str, str], run_id: str) -> list[Position]:
    return [parse_cursor(tags.get(name), run_id) for name in (METRICS, ARTIFACTS)]
