"""A callback that logs the metrics, images, files and checkpoints of Catalyst's runner."""

from __future__ import annotations

import contextlib
import os
import pickle
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from torch import nn

from sglog._util import ErrorReporter, atomic, describe_error
from sglog.distributed import RankGated, multi_process_safe
from sglog.format import layout
from sglog.integrations._extras import needs_extra
from sglog.integrations._media import log_picture
from sglog.integrations._torn import is_torn
from sglog.integrations.checkpoint_follower import CheckpointFollower
from sglog.loggers import BaseLogger, MetricsCallback, to_logger
from sglog.values import Step, to_tag

with needs_extra("catalyst"):
    from catalyst.callbacks import CheckpointCallback
    from catalyst.core.callback import Callback, CallbackOrder
    from catalyst.core.logger import ILogger
    from catalyst.core.misc import get_original_callback

__all__ = ["CatalystCallback"]

_EPOCHS, _SAMPLES = "epoch", "samples"
_NO_LOADER = "_epoch_"  # Catalyst's key for values such as the learning rate
_AFTER_OTHER_CALLBACKS = int(CallbackOrder.External) + 100
_OTHER_RANKS_SECONDS = 10.0


class CatalystCallback(RankGated, Callback):
    """Logs each metric as `<metric>/<loader>`. The arguments are those of `MetricsCallback`.

    It also passes on the runner's images and artifacts, and `CheckpointCallback`'s saves.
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
        self._gate = logger._gate
        self._metrics = MetricsCallback(
            logger, metric_names, log_on_batch_end, log_on_epoch_end, log
        )
        self._trouble = ErrorReporter()
        self._earlier_steps: dict[str, int] = {}
        self._loaders: set[str] = set()
        self._is_in_epoch = False
        self._checkpoints: CheckpointFollower | None = None

    @multi_process_safe
    def on_experiment_start(self, runner: Any) -> None:
        # The runner counts from 0 at every call, unless a checkpoint has restored its counters.
        self._earlier_steps = {} if runner.epoch_step > 0 else _last_steps(self._logger)
        self._loaders = set(runner.loaders)
        # Copies, not links: Catalyst saves in place, and would write through them mid-upload.
        is_alone = runner.engine.num_processes == 1
        self._checkpoints = CheckpointFollower(
            self._logger, atomic.copy if is_alone else _copy_whole
        )
        # The runner gives images and files only to its loggers. The dict can be the user's own.
        media = _MediaLogger(self._logger, self._step)
        runner.loggers = {**runner.loggers, self._logger.local_dir(): media}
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

    @multi_process_safe
    def on_epoch_end(self, runner: Any) -> None:
        self._log_epoch(runner)
        if self._checkpoints is not None:
            for callback in map(get_original_callback, runner.callbacks.values()):
                if isinstance(callback, CheckpointCallback):
                    _add_saves(self._checkpoints, callback, runner.epoch_step)
            self._checkpoints.catch_up()

    def _log_epoch(self, runner: Any) -> None:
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
                self._log_epoch(runner)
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


class _MediaLogger(RankGated, ILogger):
    """Takes what `runner.log_image` and `runner.log_artifact` hand out."""

    def __init__(self, logger: BaseLogger, step: Callable[[str, int], Step]) -> None:
        super().__init__(log_batch_metrics=False, log_epoch_metrics=False)
        self._logger, self._gate, self._step = logger, logger._gate, step
        self._trouble = ErrorReporter()

    def log_image(self, tag: str, image: Any, runner: Any, scope: str | None = None) -> None:
        loader = None if scope in ("epoch", "experiment") else runner.loader_key
        if scope == "batch":
            step = self._step(_SAMPLES, runner.sample_step)
        else:
            step = self._step(_EPOCHS, runner.epoch_step)
        log_picture(self._logger, f"{to_tag(tag)}/{loader or '_base'}", image, step)

    @multi_process_safe
    def log_artifact(
        self,
        tag: str,
        runner: Any,
        artifact: object = None,
        path_to_artifact: str | None = None,
        scope: str | None = None,
    ) -> None:
        if path_to_artifact is not None:  # first: the profiler also passes a name as `artifact`
            return self._logger.add_file(os.path.abspath(path_to_artifact))
        if artifact is None:
            raise ValueError(f"log_artifact({tag!r}): expected artifact or path_to_artifact")
        name = Path(layout.checkpoint_name(to_tag(tag))).with_suffix(".pkl")  # for its escapes
        path = Path(self._logger.local_dir(), layout.FILES, name)
        try:
            with atomic.replacing(path) as file:
                pickle.dump(artifact, file)
        except OSError as error:
            self._trouble.warn(tag, f"{path} could not be written ({describe_error(error)}).")
        else:
            self._logger.add_file(path)


def _add_saves(checkpoints: CheckpointFollower, saver: Any, epoch: int) -> None:
    """Only those that it writes: its folder can also hold an earlier run's."""
    if not saver._storage:  # a wrapper has kept it from saving so far
        return
    stem, resumable = os.path.abspath(f"{saver.logdir}/{saver.mode}"), saver.mode == "runner"
    if saver.save_best and saver.on_epoch_end == saver.on_epoch_end_best:
        checkpoints.add(f"{stem}.best.pth", f"{stem}.best", resumable=False)
    if saver.save_last:
        checkpoints.add(f"{stem}.last.pth", f"{stem}.last", resumable=resumable)
    for kept in saver._storage:  # the `topk`
        if kept.logpath.endswith(f".{epoch:04d}.pth"):
            checkpoints.add(kept.logpath, stem, rotates=True, resumable=resumable)


def _copy_whole(source: Path, target: Path) -> None:
    """In `mode="runner"` every rank writes the same file, and none waits for the others."""
    deadline = time.monotonic() + _OTHER_RANKS_SECONDS
    with atomic.staged(target) as copy:
        atomic.copy_in_place(source, copy)
        while is_torn(copy):
            if time.monotonic() > deadline:
                raise OSError("the ranks that write it have left it torn")
            time.sleep(0.2)
            atomic.copy_in_place(source, copy)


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
