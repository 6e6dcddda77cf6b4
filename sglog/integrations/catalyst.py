"""A callback that logs the metrics, images, files and checkpoints of Catalyst's runner."""

from __future__ import annotations

import contextlib
import os
import pickle
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from torch import nn

from sglog import _compat
from sglog._util import atomic, describe_error
from sglog.distributed import multi_process_safe
from sglog.format import layout
from sglog.integrations._extras import needs_extra
from sglog.integrations._media import log_picture
from sglog.integrations._torn import is_torn
from sglog.integrations.base import Integration
from sglog.integrations.checkpoint_follower import CheckpointFollower
from sglog.loggers import BaseLogger, MetricsCallback
from sglog.values import Step, to_tag

with needs_extra("catalyst"):
    from catalyst.callbacks import CheckpointCallback
    from catalyst.core.callback import Callback, CallbackOrder
    from catalyst.core.logger import ILogger
    from catalyst.core.misc import get_original_callback
    from catalyst.core.runner import IRunner

__all__ = ["CatalystCallback", "MediaLogger"]
__getattr__ = _compat.renamed_in(__name__)

_EPOCHS, _SAMPLES = "epoch", "samples"
_NO_LOADER = "_epoch_"  # Catalyst's key for values such as the learning rate
_AFTER_OTHER_CALLBACKS = int(CallbackOrder.External) + 100
_OTHER_RANKS_SECONDS = 10.0


class CatalystCallback(Integration, Callback):
    """A callback for Catalyst's runner that logs each metric as `<metric>/<loader>`.

    It also passes on the runner's images and artifacts, and `CheckpointCallback`'s saves.
    Batch metrics are on the axis `samples`, and the others on `epoch`. A later `train` or
    `evaluate_loader` continues both axes. The logger decides which process writes.

    Args:
        logger: The logger to write to.
        metric_names: Log only these metrics. By default, all.
        log_on_batch_end: Whether to log the metrics of each batch.
        log_on_epoch_end: Whether to log those of each epoch. If both are logged, the tags end in
            `_batch` and `_epoch`.
        log: What to watch during training: "gradients", "parameters", "all" or None.

    Raises:
        TypeError: If `logger` is not an sglog logger.
        ValueError: If neither batches nor epochs are logged, or `log` is unknown.
    """

    def __init__(
        self,
        logger: BaseLogger,
        metric_names: str | Iterable[str] | None = None,
        log_on_batch_end: bool = False,
        log_on_epoch_end: bool = True,
        log: str | None = None,
    ) -> None:
        super().__init__(logger, order=_AFTER_OTHER_CALLBACKS)
        self._metrics = MetricsCallback(
            logger, metric_names, log_on_batch_end, log_on_epoch_end, log
        )
        self._earlier_steps: dict[str, int] = {}
        self._loaders: set[str] = set()
        self._is_in_epoch = False
        self._checkpoints: CheckpointFollower | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_checkpoints": None}  # each experiment makes its own

    @multi_process_safe
    def on_experiment_start(self, runner: IRunner) -> None:
        """Log the config `hparams`, and begin to take the runner's media and checkpoints."""
        # The runner counts from 0 at every call, unless a checkpoint has restored its counters.
        self._earlier_steps = {} if runner.epoch_step > 0 else self._last_step_by_axis()
        self._loaders = set(runner.loaders)
        # Copies, not links: Catalyst saves in place, and would write through them mid-upload.
        is_alone = runner.engine.num_processes == 1
        self._checkpoints = CheckpointFollower(self.logger, copy=True if is_alone else _copy_whole)
        # The runner gives images and files only to its loggers. The dict can be the user's own.
        runner.loggers = {**runner.loggers, self.logger.local_dir(): MediaLogger(self)}
        if runner.hparams:
            self.logger.add_config("hparams", runner.hparams)
        if any(name.startswith("train") for name in self._loaders):
            self._metrics.on_stage_start(_one_module(runner.model), _one_module(runner.criterion))

    def on_epoch_start(self, runner: IRunner) -> None:
        """Note that an epoch has begun."""
        self._is_in_epoch = True

    def on_batch_end(self, runner: IRunner) -> None:
        """Log the batch's metrics, if `log_on_batch_end` is on."""
        samples = self._step(_SAMPLES, runner.sample_step)
        with self._leaving_out_bad_values():
            self._metrics.on_batch_end(runner.loader_key, runner.batch_metrics, samples)

    @multi_process_safe
    def on_epoch_end(self, runner: IRunner) -> None:
        """Log the epoch's metrics, and add what a `CheckpointCallback` has saved to the run."""
        self._log_epoch(runner)
        if self._checkpoints is not None:
            for callback in map(get_original_callback, runner.callbacks.values()):
                if isinstance(callback, CheckpointCallback):
                    _add_saves(self._checkpoints, callback, runner.epoch_step)
            self._checkpoints.catch_up()

    def _log_epoch(self, runner: IRunner) -> None:
        """Log the epoch and its loaders, to which a custom runner adds after `on_loader_end`."""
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

    def on_experiment_end(self, runner: IRunner) -> None:
        """Stop watching the model, and flush."""
        self._metrics.on_stage_end()

    def on_exception(self, runner: IRunner) -> None:
        """Log what the epoch's finished loaders measured. The runner raises afterwards."""
        try:
            if self._is_in_epoch:
                self._log_epoch(runner)
        finally:
            self._metrics.on_stage_end()

    def _last_step_by_axis(self) -> dict[str, int]:
        """Ask the run, which also knows the steps of another callback or another process."""
        axes = (_EPOCHS, _SAMPLES)
        return {axis: max(self.last_steps(axis).values(), default=0) for axis in axes}

    def _step(self, axis: str, count: int) -> Step:
        return Step(axis, self._earlier_steps.get(axis, 0) + count)

    @contextlib.contextmanager
    def _leaving_out_bad_values(self) -> Iterator[None]:
        """Warn of a bad value, since Catalyst lets callbacks pass any object in the metrics."""
        try:
            yield
        except (TypeError, ValueError) as error:
            subject = str(error).partition(": ")[0]  # the rest shows a value, which varies
            self.warn_once(subject, f"a metric is left out. {error}")


class MediaLogger(ILogger):
    """Takes what `runner.log_image` and `runner.log_artifact` hand to the runner's loggers.

    `CatalystCallback` adds it to the runner. It is public only because a pickled runner names it.
    """

    def __init__(self, callback: CatalystCallback) -> None:
        super().__init__(log_batch_metrics=False, log_epoch_metrics=False)
        self._callback = callback

    def __setstate__(self, state: dict[str, Any]) -> None:
        is_old = "_callback" not in state
        self.__dict__.update(_compat.upgrade_catalyst_media_logger(state) if is_old else state)

    def log_image(self, tag: str, image: Any, runner: IRunner, scope: str | None = None) -> None:
        """Log a picture as `<tag>/<loader>`, at the runner's batch or epoch."""
        loader = None if scope in ("epoch", "experiment") else runner.loader_key
        if scope == "batch":
            step = self._callback._step(_SAMPLES, runner.sample_step)
        else:
            step = self._callback._step(_EPOCHS, runner.epoch_step)
        log_picture(self._callback.logger, f"{to_tag(tag)}/{loader or '_base'}", image, step)

    def log_artifact(
        self,
        tag: str,
        runner: IRunner,
        artifact: object = None,
        path_to_artifact: str | None = None,
        scope: str | None = None,
    ) -> None:
        """Add a file to the run, or pickle an object to `files/<tag>.pkl` and add that."""
        if not self._callback.is_main_rank():
            return
        logger = self._callback.logger
        if path_to_artifact is not None:  # first: the profiler also passes a name as `artifact`
            return logger.add_file(os.path.abspath(path_to_artifact))
        if artifact is None:
            raise ValueError(f"log_artifact({tag!r}): expected artifact or path_to_artifact")
        name = Path(layout.checkpoint_name(to_tag(tag))).with_suffix(".pkl")  # for its escapes
        path = Path(logger.local_dir(), layout.FILES, name)
        try:
            with atomic.replacing(path) as file:
                pickle.dump(artifact, file)
        except OSError as error:
            self._callback.warn_once(
                str(path), f"{path} could not be written ({describe_error(error)})."
            )
        else:
            logger.add_file(path)


def _add_saves(checkpoints: CheckpointFollower, saver: CheckpointCallback, epoch: int) -> None:
    """Follow the files that `saver` writes, but no others: its folder can hold an earlier run's."""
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
    """Copy a checkpoint again and again, until the copy is whole.

    In `mode="runner"` every rank writes the same file, and none waits for the others.
    """
    deadline = time.monotonic() + _OTHER_RANKS_SECONDS
    with atomic.staged(target) as copy:
        atomic.copy_in_place(source, copy)
        while is_torn(copy):
            if time.monotonic() > deadline:
                raise OSError("the ranks that write it have left it torn")
            time.sleep(0.2)
            atomic.copy_in_place(source, copy)


def _one_module(given: Any) -> Any:
    """Join a dict of models or criteria into one module, with the keys as its children's names."""
    if not isinstance(given, Mapping):
        return given
    holder = nn.Module()
    # Not a ModuleDict, which refuses keys such as "train" and "values".
    holder._modules.update(
        {str(key): part for key, part in given.items() if isinstance(part, nn.Module)}
    )
    return holder
