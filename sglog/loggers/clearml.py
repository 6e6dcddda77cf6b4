"""The logger for ClearML."""

from __future__ import annotations

import os
from collections.abc import Sequence

from typing_extensions import Unpack

from sglog.backends.clearml import ClearMLBackend
from sglog.loggers.registry import register_logger
from sglog.loggers.service import ServiceLogger
from sglog.loggers.signatures import check_parameters
from sglog.session import DEFAULT_EXPERIMENT, DEFAULT_PROJECT, LoggerOptions


@register_logger("clearml")
@register_logger("clearml_sg_logger")
class ClearMLLogger(ServiceLogger):
    """Does all that `TensorBoardLogger` does, and mirrors the run to ClearML."""

    _backend_class = ClearMLBackend

    def __init__(
        self,
        project_name: str = DEFAULT_PROJECT,
        experiment_name: str = DEFAULT_EXPERIMENT,
        storage_location: str | os.PathLike[str] = "local",
        resumed: bool = False,
        training_params: object = None,
        *,
        clearml_id: str | None = None,
        tags: Sequence[str] | None = None,
        **kwargs: Unpack[LoggerOptions],
    ) -> None:
        """Open the run and its ClearML task, on the main rank, with the login in clearml.conf.

        Args:
            project_name: ClearML's project. It is created if need be.
            experiment_name: The name of the run, of its folder and of ClearML's task.
            storage_location: "local", or where to keep a copy: "s3://bucket/prefix" or a folder.
            resumed: Continue the earlier run of this name, in the folder and in ClearML.
            training_params: A config to log under the tag "training_params".
            clearml_id: The id of an existing task to write to. By default it is the one in the
                folder's id file, else the one that `Task.init` or an agent has opened, else new.
            tags: Tags for a new task.
            **kwargs: The options of `BaseLogger`.

        Raises:
            TypeError, ValueError: An option is unknown, or its value is bad.
            LoggerError: The folder is in use, ClearML has no login, or storage or ClearML rejects
                the credentials.
        """
        check_parameters(ClearMLLogger, kwargs)
        self._new_backend = ClearMLBackend(clearml_id=clearml_id, tags=tags)
        super().__init__(
            project_name, experiment_name, storage_location, resumed, training_params, **kwargs
        )

    @property
    def clearml_id(self) -> str | None:
        """The task's id. None until ClearML has answered, offline, and outside the main process."""
        backend = self._open_backend(ClearMLBackend)
        return backend.task_id if backend else None
