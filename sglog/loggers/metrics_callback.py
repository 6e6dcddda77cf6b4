"""Logging a training loop's metrics by loader, without depending on any framework."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from sglog._util import (
    choice,
    describe_value,
    optional,
    read_option,
    to_bool,
    to_list,
    with_subject,
)
from sglog.loggers.base import BaseLogger, to_logger
from sglog.values import (
    EpochNumber,
    GlobalBatchStepNumber,
    GlobalStep,
    flatten,
    is_time_unit,
    to_tag,
)

if TYPE_CHECKING:
    from torch import nn

_NO_LOADER = "_base"


class MetricsCallback:
    """Logs the metrics of a hand-written loop, which calls its `on_*` methods.

    Each metric gets the tag `<metric>/<loader>`. When batches and epochs are both logged, the tags
    end in `_batch` and `_epoch`.

    Args:
        logger: The logger to write to.
        metric_names: Log only these metrics. None means all.
        log_on_batch_end: Log what `on_batch_end` is given.
        log_on_epoch_end: Log what `on_loader_end` and `on_epoch_end` are given.
        log: What `on_stage_start` watches: "gradients", "parameters", "all" or None.

    Raises:
        TypeError, ValueError: An argument is bad, or neither batches nor epochs are to be logged.
    """

    def __init__(
        self,
        logger: BaseLogger,
        metric_names: str | Iterable[str] | None = None,
        log_on_batch_end: bool = False,
        log_on_epoch_end: bool = True,
        log: str | None = None,
    ) -> None:
        self.logger = to_logger(logger)
        self._names = (
            None if metric_names is None else read_option("metric_names", _to_names, metric_names)
        )
        self._logs_batches = read_option("log_on_batch_end", to_bool, log_on_batch_end)
        self._logs_epochs = read_option("log_on_epoch_end", to_bool, log_on_epoch_end)
        if not (self._logs_batches or self._logs_epochs):
            raise ValueError("log_on_batch_end and log_on_epoch_end are both off: turn one on")
        self._log = read_option(
            "log", optional(choice("value", ("gradients", "parameters", "all"))), log
        )
        self._watched: nn.Module | Iterable[nn.Module] | None = None

    def on_stage_start(
        self, model: nn.Module | Iterable[nn.Module], criterion: object = None
    ) -> None:
        """Start watching a model, if `log` is set.

        Args:
            model: A module, or a list of them.
            criterion: The loss. It is watched too, if it has parameters.
        """
        if self._log is not None:
            self._unwatch()
            self.logger.watch(model, criterion, log=self._log)
            self._watched = model

    def on_stage_end(self) -> None:
        """Stop watching, and put all that was logged on the local disk."""
        self._unwatch()
        self.logger.flush()

    def on_batch_end(self, loader: str, metrics: Mapping[Any, object], step: GlobalStep) -> None:
        """Log one batch's metrics, if `log_on_batch_end` is set.

        Args:
            loader: The loader's name, such as "train".
            metrics: Values by name, as `BaseLogger.log` takes them.
            step: The batch, counted from the start of training, or any time unit.

        Raises:
            TypeError, ValueError: A value cannot be logged. The others are logged first.
        """
        if self._logs_batches:
            tagged = self._tagged("on_batch_end", loader, metrics, "_batch")
            # Not add_scalars, whose line for every batch would drown the text log.
            self.logger.log(tagged, _on_axis(GlobalBatchStepNumber, step))

    def on_loader_end(self, loader: str, metrics: Mapping[Any, object], epoch: GlobalStep) -> None:
        """Log one loader's metrics for an epoch, if `log_on_epoch_end` is set.

        Args:
            loader: The loader's name, such as "valid".
            metrics: Values by name, as `BaseLogger.log` takes them.
            epoch: The epoch's number, or any time unit.

        Raises:
            TypeError, ValueError: A value cannot be logged. The others are logged first.
        """
        self._log_epoch("on_loader_end", loader, metrics, epoch)

    def on_epoch_end(self, metrics: Mapping[Any, object], epoch: GlobalStep) -> None:
        """Log the values of no loader, such as the learning rate, and start an upload.

        Args:
            metrics: Values by name. Their tags end in `/_base`.
            epoch: The epoch's number, or any time unit.

        Raises:
            TypeError, ValueError: A value cannot be logged. The others are logged first.
        """
        self._log_epoch("on_epoch_end", _NO_LOADER, metrics, epoch)
        self.logger.upload()

    def _log_epoch(self, method: str, loader: str, metrics: Any, epoch: GlobalStep) -> None:
        if self._logs_epochs:
            tagged = self._tagged(method, loader, metrics, "_epoch")
            self.logger.log(tagged, _on_axis(EpochNumber, epoch))

    def _tagged(self, method: str, loader: str, metrics: Any, suffix: str) -> dict[str, Any]:
        """Return the chosen metrics under their full tags."""
        try:
            ending, flat = to_tag(loader, "the loader's name"), flatten(metrics)
        except (TypeError, ValueError) as error:
            raise with_subject(method, error) from None
        if self._logs_batches and self._logs_epochs:
            ending += suffix
        return {
            f"{name}/{ending}": value
            for name, value in flat.items()
            if self._names is None or name in self._names
        }

    def _unwatch(self) -> None:
        watched, self._watched = self._watched, None
        if watched is not None:
            self.logger.unwatch(watched)


def _to_names(given: object) -> frozenset[str]:
    names = to_list(given)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"expected a name or a list of names, got {describe_value(given)}")
    return frozenset(names)


def _on_axis(unit: type[EpochNumber | GlobalBatchStepNumber], step: Any) -> GlobalStep:
    """Put a plain step on the axis of `unit`. A time unit keeps its own axis."""
    return step if is_time_unit(step) else unit(step)
