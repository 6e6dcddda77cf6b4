"""The logger for MLflow."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from sglog.backends import Backend
from sglog.backends.mlflow import MLflowBackend
from sglog.loggers.base import BaseLogger
from sglog.loggers.registry import check_parameters, register_logger
from sglog.session import DEFAULT_EXPERIMENT, DEFAULT_PROJECT


@register_logger("mlflow")
class MLflowLogger(BaseLogger):
    """Also mirrors every call to MLflow. Further keywords are `BaseLogger`'s options.

    `project_name` is MLflow's experiment, and `experiment_name` the name of its run.
    """

    _backend_class = MLflowBackend

    def __init__(
        self,
        project_name: str = DEFAULT_PROJECT,
        experiment_name: str = DEFAULT_EXPERIMENT,
        storage_location: str | os.PathLike[str] = "local",
        resumed: bool = False,
        training_params: Any = None,
        *,
        tracking_uri: str | os.PathLike[str] | None = None,
        mlflow_id: str | None = None,
        tags: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        check_parameters(MLflowLogger, kwargs)
        self._new_backend: MLflowBackend | None = MLflowBackend(
            tracking_uri=tracking_uri, mlflow_id=mlflow_id, tags=tags
        )
        super().__init__(
            project_name, experiment_name, storage_location, resumed, training_params, **kwargs
        )

    def create_backends(self) -> Sequence[Backend]:
        backend, self._new_backend = self._new_backend, None  # once open, it cannot be pickled
        return [] if backend is None else [backend]

    @property
    def mlflow_id(self) -> str | None:
        """The MLflow run's id. None until MLflow has answered, and outside the main process."""
        owner = self._handle.owner()
        backends = owner.backends if owner is not None else ()
        return next((b.run_id for b in backends if isinstance(b, MLflowBackend)), None)
