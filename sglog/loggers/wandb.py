"""The logger for Weights & Biases."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from typing_extensions import Unpack

from sglog.backends.wandb import INIT_ARGUMENTS, WandbBackend, WandbInitArguments
from sglog.loggers.registry import register_logger
from sglog.loggers.service import ServiceLogger
from sglog.loggers.signatures import check_parameters
from sglog.session import DEFAULT_EXPERIMENT, DEFAULT_PROJECT, LoggerOptions

if TYPE_CHECKING:
    import wandb


class WandbLoggerOptions(LoggerOptions, WandbInitArguments):
    """The further keywords of `WandbLogger`, for editors to complete."""


@register_logger("wandb")
@register_logger("wandb_sg_logger")
class WandbLogger(ServiceLogger):
    """Does all that `TensorBoardLogger` does, and mirrors the run to Weights & Biases."""

    _backend_class = WandbBackend
    _further_parameters = INIT_ARGUMENTS

    def __init__(
        self,
        project_name: str = DEFAULT_PROJECT,
        experiment_name: str = DEFAULT_EXPERIMENT,
        storage_location: str | os.PathLike[str] = "local",
        resumed: bool = False,
        training_params: object = None,
        *,
        entity: str | None = None,
        api_server: str | None = None,
        wandb_id: str | None = None,
        save_code: bool = False,
        save_checkpoint_as_artifact: bool = False,
        **kwargs: Unpack[WandbLoggerOptions],
    ) -> None:
        """Open the run and its W&B run, on the main rank, with the login that `wandb` would use.

        Args:
            project_name: The W&B project.
            experiment_name: The name of the run, of its folder and of the W&B run.
            storage_location: "local", or where to keep a copy: "s3://bucket/prefix" or a folder.
            resumed: Continue the earlier run of this name, in the folder and in W&B.
            training_params: A config to log under the tag "training_params".
            entity: The W&B user or team.
            api_server: The URL of a self-hosted server.
            wandb_id: The W&B run to write to. By default it is the one in the folder's id file,
                else `WANDB_RUN_ID`, else the run's own id.
            save_code: Upload the Python files beside and below the script.
            save_checkpoint_as_artifact: Send checkpoints as versions of a model artifact, instead
                of as files of the run.
            **kwargs: The options of `BaseLogger`, and arguments of `wandb.init` such as `tags`.

        Raises:
            TypeError, ValueError: An option is unknown, or its value is bad.
            LoggerError: The folder is in use, or storage or W&B rejects the credentials.
        """
        check_parameters(WandbLogger, kwargs)
        options: dict[str, Any] = dict(kwargs)
        self._new_backend = WandbBackend(
            entity=entity,
            api_server=api_server,
            wandb_id=wandb_id,
            save_code=save_code,
            save_checkpoint_as_artifact=save_checkpoint_as_artifact,
            **{name: options.pop(name) for name in INIT_ARGUMENTS if name in options},
        )
        super().__init__(
            project_name, experiment_name, storage_location, resumed, training_params, **options
        )

    @property
    def run(self) -> wandb.Run | None:
        """The wandb client's own run. It is None outside the process that holds the run."""
        backend = self._open_backend(WandbBackend)
        return backend.run if backend else None
