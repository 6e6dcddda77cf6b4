"""The tags that hold a run's marks: one for its metrics, and one for its artifacts."""

from __future__ import annotations

from collections.abc import Mapping

from sglog.backends.remote_cursor import marked_position
from sglog.format import Position

METRICS = "sglog.sent.metrics"
ARTIFACTS = "sglog.sent.artifacts"


def both(tags: Mapping[str, str], run_id: str) -> list[Position]:
    return [marked_position(tags.get(name), run_id) for name in (METRICS, ARTIFACTS)]
