"""Writes to one MLflow run, within MLflow's limits and around what the store refuses."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from mlflow.entities import Param, RunStatus, RunTag
from mlflow.exceptions import MlflowException

from sglog.backends.access import RefusedError
from sglog.backends.base import StartOver
from sglog.backends.mlflow import limits, tracking
from sglog.backends.mlflow.errors import TooLargeError

_MAX_PAIRS = 100
# So many refused keys mean a full quota. Finding each further one would take two requests.
_SINGLED_OUT_AT_MOST = {"params": 20, "tags": 20, "metrics": math.inf}
_REFUSALS = ("INVALID_PARAMETER_VALUE", "BAD_REQUEST", "RESOURCE_DOES_NOT_EXIST")


class MLflowRunWriter:
    """Writes the metrics, params, tags and status of one MLflow run.

    It raises `StartOver` once the run is deleted, and calls `report` for what the store will never
    take.
    """

    def __init__(self, store: Any, run_id: str, report: Callable[[str, Exception], None]) -> None:
        self.id = run_id
        self.requests = 0
        """How many requests got something delivered, or found a key that is refused."""
        self._store, self._report = store, report
        self._refused: dict[str, dict[str, Exception]] = {kind: {} for kind in _SINGLED_OUT_AT_MOST}
        self._reported = dict.fromkeys(self._refused, 0)

    def data(self) -> Any:
        """Fetch the run's params and tags, as MLflow's `RunData`."""
        if (run := tracking.live_run(self._store, self.id)) is None:
            raise StartOver
        return run.data

    def set_status(self, status: str, end_ms: int | None = None) -> None:
        """Set a status such as "RUNNING", and the time at which the run ended, if it has."""
        try:
            self._store.update_run_info(self.id, RunStatus.from_string(status), end_ms, None)
        except MlflowException:
            self.data()
            raise

    def log_metrics(self, metrics: Sequence[Any], tags: Mapping[str, str]) -> None:
        """Send `Metric` objects and then tags, in one batch if the store takes it."""
        refused = self._refused["metrics"]
        if doubtful := [metric for metric in metrics if metric.key in refused]:
            metrics = [metric for metric in metrics if metric.key not in refused]
            if self._attempt(metrics=doubtful):
                self._rule_out_outage()
        if self._attempt(metrics=metrics, tags=[RunTag(*pair) for pair in tags.items()]):
            self._send("metrics", metrics)
            self._report_new("metrics")
            self.set_tags(tags)

    def log_params(self, params: Mapping[str, str]) -> None:
        """Send params, in as many batches as they need."""
        self._log_pairs("params", Param, params)

    def set_tags(self, tags: Mapping[str, str]) -> None:
        """Send tags, each cut to MLflow's limit, in as many batches as they need."""
        fitted = {key: limits.fitted(text, limits.MAX_TAG_VALUE) for key, text in tags.items()}
        self._log_pairs("tags", RunTag, fitted)

    def delete_tags(self, keys: Iterable[str]) -> None:
        """Delete those of these tags that the run has."""
        for key in self.data().tags.keys() & keys:
            self._store.delete_tag(self.id, key)

    def _log_pairs(self, kind: str, entity: type, pairs: Mapping[str, str]) -> None:
        for batch in _batches(pairs):
            self._send(kind, [entity(*pair) for pair in batch])
        self._report_new(kind)

    def _send(self, kind: str, entries: Sequence[Any]) -> None:
        """Send a batch. One that is refused is halved, until the keys at fault stand alone."""
        if (refusal := self._attempt(**{kind: entries})) is None:
            return
        self._rule_out_outage()
        keys, refused = list(dict.fromkeys(entry.key for entry in entries)), self._refused[kind]
        if isinstance(refusal, TooLargeError) and len(entries) > 1:
            self._send(kind, entries[: len(entries) // 2])
            self._send(kind, entries[len(entries) // 2 :])
        elif len(keys) > 1 and len(refused) < _SINGLED_OUT_AT_MOST[kind]:
            first = set(keys[: len(keys) // 2])
            self._send(kind, [entry for entry in entries if entry.key in first])
            self._send(kind, [entry for entry in entries if entry.key not in first])
        else:
            self.requests += 1
            refused.update(dict.fromkeys(keys, refusal))

    def _attempt(
        self, metrics: Sequence[Any] = (), params: Sequence[Any] = (), tags: Sequence[Any] = ()
    ) -> Exception | None:
        """Send one batch. Returns the store's refusal, and raises any other failure."""
        refusal: Exception | None = None
        try:
            self._store.log_batch(self.id, metrics, params, tags)
        except RefusedError as error:
            refusal = error
        except MlflowException as error:
            if error.error_code not in _REFUSALS:
                raise
            refusal = error
        self.requests += bool(refusal is None and (metrics or params or tags))
        return refusal

    def _rule_out_outage(self) -> None:
        """Raise unless an empty batch is taken: only then was a refusal about the entries."""
        if error := self._attempt():
            self.data()
            raise error

    def _report_new(self, kind: str) -> None:
        refused = self._refused[kind]
        if new := list(refused)[self._reported[kind] :]:
            self._reported[kind] = len(refused)
            others = f" and {len(new) - 1} more" if len(new) > 1 else ""
            self._report(f"{kind.removesuffix('s')} {new[0]!r}{others}", refused[new[0]])


def _batches(pairs: Mapping[str, str]) -> Iterator[list[tuple[str, str]]]:
    batch: list[tuple[str, str]] = []
    size = 0
    for pair in pairs.items():
        weight = len(json.dumps(pair)) + 32
        if len(batch) == _MAX_PAIRS or size + weight > limits.MAX_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(pair)
        size += weight
    if batch:
        yield batch
