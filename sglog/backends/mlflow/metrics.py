"""Gathers numbers into batches, and sends them as an MLflow run's metrics."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from mlflow.entities import Metric

from sglog.backends.mlflow import cursors, kinds, limits, names
from sglog.backends.mlflow.run import MLflowRunWriter
from sglog.backends.remote_cursor import format_cursor
from sglog.format import Position, Record
from sglog.values import DEFAULT_AXIS

_BYTES_BESIDE_KEY = 128


class MetricBatcher:
    """The metrics that wait for the next request. Each batch moves the metrics' cursor on."""

    def __init__(self, run: MLflowRunWriter, own_id: str) -> None:
        self._run, self._own_id = run, own_id
        self._batch: list[tuple[Position, Any]] = []
        self._bytes = 0
        self._keys: dict[str, tuple[str, int]] = {}  # by name, each with its weight in a request
        self._new_tags: dict[str, str] = {}
        self._may_have_arrived = False

    @property
    def is_full(self) -> bool:
        """Whether the batch has reached MLflow's limits, and must be sent before more is added."""
        return len(self._batch) >= limits.MAX_METRICS or self._bytes >= limits.MAX_BYTES

    def add(self, name: str, value: float, record: Record) -> None:
        """Add a point to the series `name`, at the step and time of `record`."""
        key, weight = self._keys.get(name) or self._choose_key(name, record)
        metric = Metric(key, value, kinds.milliseconds(record.time), record.step)
        self._batch.append((record.position, metric))
        self._bytes += weight

    def _choose_key(self, name: str, record: Record) -> tuple[str, int]:
        """Choose a key. MLflow has one nameless axis and few characters, so tags say the rest."""
        key = names.key(name)
        if key != name:
            self._new_tags[names.tag_key("name", key)] = name
        if record.axis != DEFAULT_AXIS and record.kind != "summary":
            self._new_tags[names.tag_key("axis", key)] = record.axis
        self._keys[name] = key, len(json.dumps(key)) + _BYTES_BESIDE_KEY
        return self._keys[name]

    def send(self, further_tags: Mapping[str, str]) -> None:
        """Send the batch, if there is one, with `further_tags`. A retry sends no point twice."""
        if self._may_have_arrived:  # only the answer may have been lost
            held, _ = cursors.read_both(self._run.data().tags, self._own_id)
            if any(position == held for position, _ in self._batch):
                self._batch = [item for item in self._batch if item[0] > held]
        if self._batch:
            self._run.set_tags(self._new_tags)
            self._new_tags = {}
            tags = {
                **further_tags,
                cursors.METRICS: format_cursor(self._own_id, self._batch[-1][0]),
            }
            self._may_have_arrived = True
            self._run.log_metrics([metric for _, metric in self._batch], tags)
        self._batch, self._bytes, self._may_have_arrived = [], 0, False
