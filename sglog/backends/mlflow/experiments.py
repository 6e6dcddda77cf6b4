"""Finds or creates the MLflow experiment that a new run goes to."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from mlflow.entities import ExperimentTag
from mlflow.exceptions import MlflowException

from sglog.backends.mlflow.errors import NoExperimentError
from sglog.backends.mlflow.limits import fitted

_MAX_NAME = 500
# Without it, the UI opens an experiment in its view for language-model apps.
_FOR_TRAINING = ("mlflow.experimentKind", "custom_model_development")


def from_environment() -> dict[str, str]:
    """Return the experiment that MLflow's variables name, as {"id": ...}, {"name": ...} or {}.

    The id comes first, because `mlflow.set_experiment` sets it.
    """
    for key in ("id", "name"):
        if value := os.environ.get(f"MLFLOW_EXPERIMENT_{key.upper()}"):
            return {key: value}
    return {}


def find_or_create(store: Any, wanted: Mapping[str, str]) -> Any:
    """Return the experiment with that "id", or with that "name", which is created if need be.

    Raises NoExperimentError if it was deleted, or if no experiment has the id.
    """
    found = _by_id(store, wanted["id"]) if "id" in wanted else _by_name(store, wanted["name"])
    if found.lifecycle_stage != "active":
        raise NoExperimentError(
            f"the MLflow experiment {found.name!r} was deleted. "
            "Restore it, or use another project_name."
        )
    return found


def _by_id(store: Any, experiment_id: str) -> Any:
    try:
        return store.get_experiment(experiment_id)
    except MlflowException as error:
        if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
            raise
        raise NoExperimentError(
            f"MLflow has no experiment with the id {experiment_id!r} from MLFLOW_EXPERIMENT_ID"
        ) from error


def _by_name(store: Any, name: str) -> Any:
    name = fitted(name, _MAX_NAME)
    if (found := store.get_experiment_by_name(name)) is None:
        try:
            created = store.create_experiment(name, None, [ExperimentTag(*_FOR_TRAINING)])
            return store.get_experiment(created)
        except MlflowException:  # the jobs of a sweep all try at once
            if (found := store.get_experiment_by_name(name)) is None:
                raise
    return found
