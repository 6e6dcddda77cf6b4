"""The logger for MLflow."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from typing_extensions import Unpack

from sglog.backends.mlflow import MLflowBackend
from sglog.loggers.registry import register_logger
from sglog.loggers.service import ServiceLogger
from sglog.loggers.signatures import check_parameters
from sglog.session import DEFAULT_EXPERIMENT, DEFAULT_PROJECT, LoggerOptions


@register_logger("mlflow")
class MLflowLogger(ServiceLogger):
    """Does all that `TensorBoardLogger` does, and mirrors the run to MLflow."""

    _backend_class = MLflowBackend

    def __init__(
        self,
        project_name: str = DEFAULT_PROJECT,
        experiment_name: str = DEFAULT_EXPERIMENT,
        storage_location: str | os.PathLike[str] = "local",
        resumed: bool = False,
        training_params: object = None,
        *,
        tracking_uri: str | os.PathLike[str] | None = None,
        mlflow_id: str | None = None,
        tags: Mapping[str, Any] | None = None,
        **kwargs: Unpack[LoggerOptions],
    ) -> None:
        """Open the run and its MLflow run, on the main rank.

        Args:
            project_name: MLflow's experiment. It is created if need be.
            experiment_name: The name of the run, of its folder and of MLflow's run.
            storage_location: "local", or where to keep a copy: "s3://bucket/prefix" or a folder.
            resumed: Continue the earlier run of this name, in the folder and in MLflow.
            training_params: A config to log under the tag "training_params".
            tracking_uri: A server's URL, or a database such as "sqlite:///mlflow.db". By default
                it is MLflow's own setting.
            mlflow_id: The id of an existing MLflow run to write to.
            tags: Tags for the MLflow run.
            **kwargs: The options of `BaseLogger`.

        Raises:
            TypeError, ValueError: An option is unknown, or its value is bad.
            LoggerError: The folder is in use, or storage or MLflow rejects the credentials.
        """
        check_parameters(MLflowLogger, kwargs)
        self._new_backend = MLflowBackend(tracking_uri=tracking_uri, mlflow_id=mlflow_id, tags=tags)
        super().__init__(
            project_name, experiment_name, storage_location, resumed, training_params, **kwargs
        )

    @property
    def mlflow_id(self) -> str | None:
        """The MLflow run's id. None until MLflow has answered, and outside the main process."""
        backend = self._open_backend(MLflowBackend)
        return backend.run_id if backend else None
