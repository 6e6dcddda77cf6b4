"""sglog as a tracker of Accelerate. Importing this makes `log_with="sglog"` work."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from sglog.integrations._by_name import NAME, config_from_environment
from sglog.integrations._extras import needs_extra
from sglog.integrations._media import log_picture, numbered
from sglog.integrations.base import Integration
from sglog.loggers import BaseLogger, create_logger
from sglog.values import GlobalStep

if TYPE_CHECKING:
    from pandas import DataFrame

with needs_extra("accelerate"):
    from accelerate import tracking
    from accelerate.tracking import GeneralTracker

__all__ = ["AccelerateTracker"]

_UPLOAD_SECONDS = 60.0  # a tracker is told of no epochs


class AccelerateTracker(Integration, GeneralTracker):
    """A tracker for `Accelerator(log_with=...)` that writes to an sglog logger.

    The logger names the run, not `init_trackers`. The tracker never closes it.

    Args:
        logger: The logger to write to.

    Raises:
        TypeError: If `logger` is not an sglog logger.
    """

    name = NAME
    requires_logging_directory = False

    def __init__(self, logger: BaseLogger) -> None:
        super().__init__(logger)
        self._uploaded = time.monotonic()

    @property
    def tracker(self) -> BaseLogger:
        """The sglog logger, as `accelerator.get_tracker("sglog", unwrap=True)` returns it."""
        return self.logger

    def store_init_configuration(self, values: Mapping[str, object]) -> None:
        """Log the `config` of `init_trackers` as the config `hyper_params`."""
        self.logger.add_config("hyper_params", values)

    def log(
        self, values: Mapping[Any, object], step: GlobalStep = None, *, commit: bool = True
    ) -> None:
        """Log values of any kind, and start an upload if the last was a minute ago.

        Args:
            values: Values by tag, as `BaseLogger.log` takes them. The dict may be nested.
            step: An integer or a time unit. With None, one counter advances at each commit.
            commit: False keeps that counter where it is, for the next call to add to this step.

        Raises:
            TypeError, ValueError: If a value cannot be logged. The others still are.
        """
        self.logger.log(values, step, commit=commit)
        if time.monotonic() - self._uploaded >= _UPLOAD_SECONDS:
            self._uploaded = time.monotonic()
            self.logger.upload()

    def log_images(self, values: Mapping[str, Any], step: int | None = None) -> None:
        """Log pictures. Several of one key get the tags `key_0`, `key_1` and so on.

        Args:
            values: For each key, a list of (C, H, W) tensors, (H, W, C) arrays or PIL images, or
                a batch: an (N, C, H, W) tensor or an (N, H, W, C) array.
            step: The step. With None, each tag counts its own.

        Raises:
            TypeError, ValueError: If a value is no such list or batch.
        """
        for key, images in values.items():
            is_batch = getattr(images, "ndim", None) == 4
            for tag, image in numbered(key, list(images) if is_batch else images).items():
                log_picture(self.logger, tag, image, step)

    def log_table(
        self,
        table_name: str,
        columns: Sequence[str] | None = None,
        data: Sequence[Sequence[object]] | None = None,
        dataframe: DataFrame | None = None,
        step: int | None = None,
    ) -> None:
        """Log a table, from either `data` or `dataframe`.

        Args:
            table_name: The tag.
            columns: The name of each column.
            data: A list of rows.
            dataframe: A pandas DataFrame, in place of `data`.
            step: The step. With None, the tag counts its own.

        Raises:
            TypeError, ValueError: If the rows do not make a table.
        """
        rows = data if dataframe is None else dataframe
        self.logger.add_table(table_name, rows, step, columns=columns)

    def finish(self) -> None:
        """Start an upload at `accelerator.end_training()`. The run stays open."""
        self.logger.upload()


class _NamedTracker(AccelerateTracker):
    """What `log_with="sglog"` stands for. It makes its logger, and so it also closes it.

    `init_trackers` gives the default for both names, and its `init_kwargs["sglog"]` are `options`.
    """

    def __init__(self, project_name: str, /, **options: Any) -> None:
        names = {"project_name": project_name, "experiment_name": project_name}
        super().__init__(create_logger({**names, **config_from_environment()}, **options))

    def finish(self) -> None:
        """Close the run at `accelerator.end_training()`."""
        self.logger.close()

    def __reduce__(self) -> tuple[Any, ...]:  # a pickle names no private class
        return AccelerateTracker, (self.logger,)


if hasattr(tracking, "register_tracker_class"):  # earlier versions take only their own names
    tracking.register_tracker_class(_NamedTracker)
