"""Opens an MLflow tracking store, and finds or starts a run in it."""

from __future__ import annotations

import re
from typing import Any

from mlflow.entities import RunTag, ViewType
from mlflow.exceptions import MlflowException

from sglog._util import LoggerError
from sglog.backends.mlflow import address, internals, limits
from sglog.backends.mlflow.server import MLflowServerApi

_ID_TAG = "sglog.id"


def open_store(uri: str) -> Any:
    """Return the store for a tracking URI. Raises LoggerError if MLflow cannot use the URI."""
    if address.is_web(uri):
        return MLflowServerApi(uri)
    try:
        return internals.tracking_store(uri)
    except ImportError as error:
        raise LoggerError(f"MLflow cannot use {uri}: {error}") from error
    except MlflowException as error:
        if error.error_code == "INVALID_PARAMETER_VALUE":
            raise LoggerError(f"MLflow cannot use {uri}: {error}") from error
        raise


def live_run(store: Any, run_id: str) -> Any:
    """Fetch a run. Returns None if there is no such run, or if it was deleted."""
    try:
        run = store.get_run(run_id)
    except MlflowException as error:
        if error.error_code == "RESOURCE_DOES_NOT_EXIST":
            return None
        raise
    return run if run.info.lifecycle_stage == "active" else None


def run_for(store: Any, experiment: str, own_id: str, name: str, user: str, start_ms: int) -> Any:
    """Return the MLflow run that mirrors the sglog run `own_id`, and create it if there is none.

    It is searched for by a tag, because a kill may have come before its id file was written.
    """
    safe_id = re.sub(r"[^\w-]", "_", own_id)  # it goes into a filter, which has no escapes
    query = f"tags.`{_ID_TAG}` = '{safe_id}'"
    if found := store.search_runs([experiment], query, ViewType.ACTIVE_ONLY, 1):
        return found[0]
    tags = [RunTag(_ID_TAG, safe_id), RunTag("mlflow.user", user)]
    return store.create_run(experiment, user, start_ms, tags, limits.fitted(name, 250))
