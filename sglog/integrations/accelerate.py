"""sglog as a tracker of Accelerate."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from typing import Any

from sglog.integrations._extras import needs_extra
from sglog.integrations._media import log_picture, numbered
from sglog.loggers import BaseLogger, to_logger
from sglog.values import GlobalStep

with needs_extra("accelerate"):
    from accelerate.tracking import GeneralTracker

__all__ = ["AccelerateTracker"]

_UPLOAD_SECONDS = 60.0  # a tracker is told of no epochs


class AccelerateTracker(GeneralTracker):
    """Pass it to `Accelerator(log_with=...)`. The logger names the run, and its owner closes it."""

    name = "sglog"
    requires_logging_directory = False

    def __init__(self, logger: BaseLogger) -> None:
        super().__init__()
        self._logger = to_logger(logger)
        self._uploaded = time.monotonic()

    @property
    def tracker(self) -> BaseLogger:
        return self._logger

    def store_init_configuration(self, values: Any) -> None:
        self._logger.add_config("hyper_params", values)

    def log(
        self, values: Mapping[Any, Any], step: GlobalStep = None, *, commit: bool = True
    ) -> None:
        self._logger.log(values, step, commit=commit)
        if time.monotonic() - self._uploaded >= _UPLOAD_SECONDS:
            self._uploaded = time.monotonic()
            self._logger.upload()

    def log_images(self, values: Mapping[str, Any], step: int | None = None) -> None:
        """For each key a list or a batch, of CHW tensors, HWC arrays or PIL images."""
        for key, images in values.items():
            is_batch = getattr(images, "ndim", None) == 4
            for tag, image in numbered(key, list(images) if is_batch else images).items():
                log_picture(self._logger, tag, image, step)

    def log_table(
        self,
        table_name: str,
        columns: Sequence[str] | None = None,
        data: Any = None,
        dataframe: Any = None,
        step: int | None = None,
    ) -> None:
        rows = data if dataframe is None else dataframe
        self._logger.add_table(table_name, rows, step, columns=columns)

    def finish(self) -> None:
        self._logger.upload()
