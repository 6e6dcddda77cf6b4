"""Finding or starting a run in a tracking store, and writing to it within MLflow's limits."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from mlflow.entities import ExperimentTag, Param, RunStatus, RunTag, ViewType
from mlflow.exceptions import MlflowException
from mlflow.tracking._tracking_service.utils import _get_store

from sglog.backends.mlflow import address, names
from sglog.backends.mlflow.server import Server
from sglog.errors import LoggerError

MAX_METRICS = 990  # a batch has 1,000 entries, and some must be left for tags
MAX_BYTES = 900_000  # and 1 MB
MAX_TAG_VALUE = 5000  # the least that MLflow promises for every store
MAX_PARAM_VALUE = 6000
_MAX_PAIRS = 100
_MAX_EXPERIMENT_NAME = 500
_ID_TAG = "sglog.id"
# Without it, the UI opens an experiment in its view for language-model apps.
_FOR_TRAINING = ("mlflow.experimentKind", "custom_model_development")


def open_store(uri: str) -> Any:
    if address.is_web(uri):
        return Server(uri)
    try:
        return _get_store(uri)
    except ImportError as error:
        raise LoggerError(f"MLflow cannot use {uri}: {error}") from error
    except MlflowException as error:
        if error.error_code == "INVALID_PARAMETER_VALUE":
            raise LoggerError(f"MLflow cannot use {uri}: {error}") from error
        raise


def live_run(store: Any, run_id: str) -> Any:
    """None if there is no such run, or it was deleted."""
    try:
        run = store.get_run(run_id)
    except MlflowException as error:
        if error.error_code == "RESOURCE_DOES_NOT_EXIST":
            return None
        raise
    return run if run.info.lifecycle_stage == "active" else None


def experiment_id(store: Any, project_name: str) -> str:
    name = fitted(project_name, _MAX_EXPERIMENT_NAME)
    if (experiment := store.get_experiment_by_name(name)) is None:
        try:
            return str(store.create_experiment(name, None, [ExperimentTag(*_FOR_TRAINING)]))
        except MlflowException:  # the jobs of a sweep all try at once
            if (experiment := store.get_experiment_by_name(name)) is None:
                raise
    if experiment.lifecycle_stage != "active":
        raise LoggerError(
            f"the MLflow experiment {name!r} was deleted. Restore it, or use another project_name."
        )
    return str(experiment.experiment_id)


def run_for(store: Any, experiment: str, own_id: str, name: str, user: str, start_ms: int) -> Any:
    """The run that mirrors `own_id`. A kill may have come before its id was written down."""
    mark = re.sub(r"[^\w-]", "_", own_id)  # it goes into a filter, which has no escapes
    query = f"tags.`{_ID_TAG}` = '{mark}'"
    if found := store.search_runs([experiment], query, ViewType.ACTIVE_ONLY, 1):
        return found[0]
    tags = [RunTag(_ID_TAG, mark), RunTag("mlflow.user", user)]
    return store.create_run(experiment, user, start_ms, tags, fitted(name, 250))


def fitted(text: str, limit: int) -> str:
    """Cut to a limit, so that texts that differ further on still differ. Databases refuse NUL."""
    text = text.replace("\0", "\\0")
    return text if len(text) <= limit else names.with_digest(f"{text[: limit - 13]}...", text)


class Run:
    def __init__(self, store: Any, run_id: str) -> None:
        self.id = run_id
        self._store = store

    def data(self) -> Any:
        """Its params and tags as the store has them now."""
        return self._store.get_run(self.id).data

    def set_status(self, status: str, end_ms: int | None = None) -> None:
        self._store.update_run_info(self.id, RunStatus.from_string(status), end_ms, None)

    def log_metrics(self, metrics: Sequence[Any], tags: Mapping[str, str]) -> None:
        """One batch. The store sets its tags last."""
        self._store.log_batch(self.id, metrics, [], [RunTag(*pair) for pair in tags.items()])

    def log_params(self, params: Mapping[str, str]) -> None:
        for batch in _batches(params):
            self._store.log_batch(self.id, [], [Param(*pair) for pair in batch], [])

    def set_tags(self, tags: Mapping[str, str]) -> None:
        for batch in _batches({key: fitted(value, MAX_TAG_VALUE) for key, value in tags.items()}):
            self._store.log_batch(self.id, [], [], [RunTag(*pair) for pair in batch])


def _batches(pairs: Mapping[str, str]) -> Iterator[list[tuple[str, str]]]:
    batch: list[tuple[str, str]] = []
    size = 0
    for pair in pairs.items():
        weight = len(json.dumps(pair)) + 32
        if len(batch) == _MAX_PAIRS or size + weight > MAX_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(pair)
        size += weight
    if batch:
        yield batch
