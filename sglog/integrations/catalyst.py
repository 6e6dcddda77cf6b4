"""A callback that logs the metrics of Catalyst's runner."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from torch import nn

from sglog.integrations._extras import needs_extra
from sglog.loggers.base import BaseLogger, to_logger
from sglog.metrics_callback import MetricsCallback
from sglog.ranks import multi_process_safe
from sglog.trouble import Trouble
from sglog.values.steps import Step

with needs_extra("catalyst"):
    from catalyst.core.callback import Callback, CallbackOrder

__all__ = ["CatalystCallback"]

_EPOCHS, _SAMPLES = "epoch", "samples"
_NO_LOADER = "_epoch_"  # Catalyst's key for values such as the learning rate
_AFTER_OTHER_CALLBACKS = int(CallbackOrder.External) + 100


class CatalystCallback(Callback):
    """Logs each metric as `<metric>/<loader>`. The arguments are those of `MetricsCallback`.

    Batch metrics are on the axis `samples`, and the others on `epoch`. A later `train` or
    `evaluate_loader` continues both axes. The logger decides which process writes.
    """

    def __init__(
        self,
        logger: BaseLogger,
        metric_names: str | Iterable[str] | None = None,
        log_on_batch_end: bool = False,
        log_on_epoch_end: bool = True,
        log: str | None = None,
    ) -> None:
        super().__init__(order=_AFTER_OTHER_CALLBACKS)
        self._logger = to_logger(logger)
        self._metrics = MetricsCallback(
            logger, metric_names, log_on_batch_end, log_on_epoch_end, log
        )
        self._trouble = Trouble()
        self._earlier_steps: dict[str, int] = {}
        self._loaders: set[str] = set()
        self._is_in_epoch = False

    def on_experiment_start(self, runner: Any) -> None:
        # The runner counts from 0 at every call, unless a checkpoint has restored its counters.
        is_restored = runner.epoch_step > 0
        self._earlier_steps = {} if is_restored else _last_steps(self._logger) or {}
        self._loaders = set(runner.loaders)
        if runner.hparams:
            self._logger.add_config("hparams", runner.hparams)
        if any(name.startswith("train") for name in self._loaders):
            self._metrics.on_stage_start(_one_module(runner.model), _one_module(runner.criterion))

    def on_epoch_start(self, runner: Any) -> None:
        self._is_in_epoch = True

    def on_batch_end(self, runner: Any) -> None:
        samples = self._step(_SAMPLES, runner.sample_step)
        with self._leaving_out_bad_values():
            self._metrics.on_batch_end(runner.loader_key, runner.batch_metrics, samples)

    def on_epoch_end(self, runner: Any) -> None:
        """Also logs the loaders: a custom runner adds their metrics after `on_loader_end`."""
        self._is_in_epoch = False
        epoch = self._step(_EPOCHS, runner.epoch_step)
        # PeriodicLoaderCallback gives a loader that it has skipped an infinite score.
        skipped = self._loaders - set(runner.loaders)
        of_no_loader = {}
        for name, metrics in runner.epoch_metrics.items():
            if name == _NO_LOADER:
                of_no_loader.update(metrics)
            elif not isinstance(metrics, Mapping):
                of_no_loader[name] = metrics
            elif name not in skipped:
                with self._leaving_out_bad_values():
                    self._metrics.on_loader_end(name, metrics, epoch)
        with self._leaving_out_bad_values():
            self._metrics.on_epoch_end(of_no_loader, epoch)

    def on_experiment_end(self, runner: Any) -> None:
        self._metrics.on_stage_end()

    def on_exception(self, runner: Any) -> None:
        """Keeps what the epoch's finished loaders measured. The runner raises afterwards."""
        try:
            if self._is_in_epoch:
                self.on_epoch_end(runner)
        finally:
            self._metrics.on_stage_end()

    def _step(self, axis: str, count: int) -> Step:
        return Step(axis, self._earlier_steps.get(axis, 0) + count)

    @contextlib.contextmanager
    def _leaving_out_bad_values(self) -> Iterator[None]:
        """Callbacks also pass each other objects through the metrics, which Catalyst allows."""
        try:
            yield
        except (TypeError, ValueError) as error:
            subject = str(error).partition(": ")[0]  # the rest shows a value, which varies
            self._trouble.warn(subject, f"a metric is left out. {error}")


@multi_process_safe
def _last_steps(logger: BaseLogger) -> dict[str, int]:
    """The run knows them, also if they were another callback's or another process's."""
    index = logger._session().index()
    return {axis: max(index.last_steps(axis).values(), default=0) for axis in (_EPOCHS, _SAMPLES)}


def _one_module(given: Any) -> Any:
    """A dict of models or criteria as one module, whose parameters' names begin with the keys."""
    if not isinstance(given, Mapping):
        return given
    holder = nn.Module()
    # Not a ModuleDict, which refuses keys such as "train" and "values".
    holder._modules.update(
        {str(key): part for key, part in given.items() if isinstance(part, nn.Module)}
    )
    return holder
