"""The logger for Weights & Biases."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sglog.backends import Backend
from sglog.backends.wandb import INIT_ARGUMENTS, WandbBackend
from sglog.loggers.base import BaseLogger
from sglog.loggers.registry import check_parameters, register_logger
from sglog.session import DEFAULT_EXPERIMENT, DEFAULT_PROJECT

if TYPE_CHECKING:
    import wandb


@register_logger("wandb")
@register_logger("wandb_sg_logger")
class WandbLogger(BaseLogger):
    """Also mirrors every call to W&B.

    Further keywords are `BaseLogger`'s options, or else go to `wandb.init`.
    """

    _backend_class = WandbBackend
    _further_parameters = INIT_ARGUMENTS

    def __init__(
        self,
        project_name: str = DEFAULT_PROJECT,
        experiment_name: str = DEFAULT_EXPERIMENT,
        storage_location: str | os.PathLike[str] = "local",
        resumed: bool = False,
        training_params: Any = None,
        *,
        entity: str | None = None,
        api_server: str | None = None,
        wandb_id: str | None = None,
        save_code: bool = False,
        save_checkpoint_as_artifact: bool = False,
        **kwargs: Any,
    ) -> None:
        check_parameters(WandbLogger, kwargs)
        self._new_backend: WandbBackend | None = WandbBackend(
            entity=entity,
            api_server=api_server,
            wandb_id=wandb_id,
            save_code=save_code,
            save_checkpoint_as_artifact=save_checkpoint_as_artifact,
            **{name: kwargs.pop(name) for name in INIT_ARGUMENTS if name in kwargs},
        )
        super().__init__(
            project_name, experiment_name, storage_location, resumed, training_params, **kwargs
        )

    def create_backends(self) -> Sequence[Backend]:
        backend, self._new_backend = self._new_backend, None  # once open, it cannot be pickled
        return [] if backend is None else [backend]

    @property
    def run(self) -> wandb.Run | None:
        """The native run. None on other ranks, and in a process that does not hold the run."""
        owner = self._handle.owner()
        backends = owner.backends if owner is not None else ()
        return next((b.run for b in backends if isinstance(b, WandbBackend)), None)
