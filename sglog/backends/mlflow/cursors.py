"""The tags that hold an MLflow run's cursors: one for its metrics, and one for its artifacts."""

from __future__ import annotations

from collections.abc import Mapping

from sglog.backends.remote_cursor import parse_cursor
from sglog.format import Position

METRICS = "sglog.sent.metrics"
ARTIFACTS = "sglog.sent.artifacts"


def read_both(tags: Mapping[str, str], run_id: str) -> list[Position]:
    """Return how far in the records the metrics reach, and the artifacts, by the run's tags."""
    return [parse_cursor(tags.get(name), run_id) for name in (METRICS, ARTIFACTS)]
