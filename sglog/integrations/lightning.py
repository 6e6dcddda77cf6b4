"""sglog as a logger of PyTorch Lightning, and so of nequip."""

from __future__ import annotations

import os
import sys
import time
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from sglog._util import describe_value, log
from sglog.distributed import RankGated, multi_process_safe
from sglog.format import Status
from sglog.integrations._evaluation import Evaluation
from sglog.integrations._extras import needs_extra
from sglog.integrations._media import log_picture, numbered
from sglog.integrations.checkpoint_follower import CheckpointFollower
from sglog.loggers import BaseLogger, to_logger
from sglog.values import GlobalStep, flatten

with needs_extra("lightning"):
    from lightning.pytorch import Callback, LightningModule, Trainer
    from lightning.pytorch.callbacks import ModelCheckpoint, OnExceptionCheckpoint
    from lightning.pytorch.loggers.logger import DummyLogger, Logger

__all__ = ["LightningLogger", "Watch"]


class _Run:
    """One fit, validate or test, on the main rank."""

    def __init__(self, logger: BaseLogger, trainer: Trainer | None) -> None:
        self._began = time.time()
        self._trainer = weakref.ref(trainer) if trainer else lambda: None
        self.is_fit = trainer is None or trainer.state.fn == "fit"
        self.steps = Evaluation(logger)
        self._checkpoints = CheckpointFollower(logger)
        self._linking: list[ModelCheckpoint] = []
        for saver in self._callbacks(ModelCheckpoint):
            if saver.best_model_path and os.path.dirname(saver.best_model_path) == saver.dirpath:
                self._checkpoints.bring_back_best(saver.best_model_path)

    def _callbacks(self, kind: type) -> list[Any]:
        return [c for c in getattr(self._trainer(), "callbacks", ()) if isinstance(c, kind)]

    @property
    def is_in_validation_batch(self) -> bool:
        trainer = self._trainer()
        if trainer is None or not trainer.validating:
            return False
        return trainer._logger_connector._first_loop_iter is not None

    def add_checkpoint(self, saver: ModelCheckpoint) -> None:
        path = os.fspath(saver._last_checkpoint_saved).removeprefix("file://")
        if "://" in path:  # Lightning has stored it remotely itself
            return
        is_last = saver._last_checkpoint_saved == saver.last_model_path
        self._checkpoints.add(
            path,
            f"{saver.state_key} last" if is_last else saver.state_key,
            rotates=saver.save_top_k != -1,
            resumable=not saver.save_weights_only,
            best=saver.best_model_path if saver.monitor else None,
        )
        self._checkpoints.catch_up()
        self.add_links()
        if saver.save_last == "link" and not is_last:
            self._linking.append(saver)

    def add_links(self) -> None:
        """Lightning makes the link of `save_last="link"` after it has told its loggers."""
        while self._linking:
            saver = self._linking.pop()
            if path := os.fspath(saver.last_model_path).removeprefix("file://"):
                # Not resumable, so that latest_checkpoint goes by when its target was saved.
                self._checkpoints.add(path, f"{saver.state_key} link", resumable=False)
                self._checkpoints.catch_up()

    def end(self) -> None:
        self.add_links()
        for saver in self._callbacks(OnExceptionCheckpoint):  # it tells no logger
            if os.path.exists(saver.ckpt_path) and os.path.getmtime(saver.ckpt_path) > self._began:
                self._checkpoints.add(saver.ckpt_path, saver.state_key)
        self._checkpoints.catch_up()


class LightningLogger(RankGated, Logger):
    """Pass it to `Trainer(logger=...)`. It never closes the run, so fit can be followed by test."""

    def __init__(self, logger: BaseLogger) -> None:
        super().__init__()
        self._logger = to_logger(logger)
        self._gate = logger._gate
        self._run: _Run | None = None
        self._epoch: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_run": None}

    @property
    def experiment(self) -> BaseLogger:
        return self._logger

    @property
    def save_dir(self) -> str:
        return self._logger.local_dir()

    log_dir = save_dir

    # Empty, because Lightning keeps checkpoints in <save_dir>/<name>/<version>/checkpoints.
    @property
    def name(self) -> str:
        return ""

    @property
    def version(self) -> str:
        return ""

    @multi_process_safe
    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        try:
            self._logger.add_config("hyper_params", params)
        except (TypeError, ValueError) as error:  # Lightning collected them, not the user
            log.warning("sglog: the hyperparameters are left out. %s", error)

    @multi_process_safe
    def log_graph(self, model: Any, input_array: Any = None) -> None:
        """Lightning calls this as a fit, validate or test starts: the one sign of which it is."""
        if input_array is not None:
            self._logger.add_model_graph("graph", model, input_array)
        elif trainer := getattr(model, "_trainer", None):
            self._run = _Run(self._logger, trainer)

    def _step(self, tag: str, step: int | None) -> GlobalStep:
        return step if self._run is None or self._run.is_fit else self._run.steps.beside(tag, step)

    @multi_process_safe
    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        run = self._run
        if run:
            run.add_links()
        if run and step is not None and not run.is_fit:
            for tag, value in flatten(metrics).items():
                if tag != "epoch":
                    self._logger.log({tag: value}, run.steps.beside(tag, step))
        elif run and step is not None and run.is_in_validation_batch:
            for tag, value in flatten(metrics).items():  # their count is in no checkpoint
                self._logger.log({tag: value}, run.steps.after(tag, step))
        else:
            self._logger.log(metrics, step)
            if metrics.get("epoch", self._epoch) != self._epoch:
                self._epoch = metrics["epoch"]
                self._logger.upload()

    # The media methods take what those of Lightning's WandbLogger take.

    @multi_process_safe
    def log_image(
        self,
        key: str,
        images: Sequence[Any],
        step: int | None = None,
        *,
        caption: Sequence[str] | None = None,
    ) -> None:
        """CHW tensors, HWC arrays, PIL images, figures or paths."""
        for tag, image, text in _each(key, images, "caption", caption):
            log_picture(self._logger, tag, image, self._step(tag, step), text)

    @multi_process_safe
    def log_audio(
        self,
        key: str,
        audios: Sequence[Any],
        step: int | None = None,
        *,
        sample_rate: Sequence[int] | None = None,
    ) -> None:
        for tag, audio, rate in _each(key, audios, "sample_rate", sample_rate):
            self._logger.add_audio(
                tag, audio, self._step(tag, step), sample_rate=44100 if rate is None else rate
            )

    @multi_process_safe
    def log_video(
        self,
        key: str,
        videos: Sequence[Any],
        step: int | None = None,
        *,
        fps: Sequence[float] | None = None,
    ) -> None:
        for tag, video, rate in _each(key, videos, "fps", fps):
            self._logger.add_video(
                tag, video, self._step(tag, step), fps=4 if rate is None else rate
            )

    @multi_process_safe
    def log_table(
        self,
        key: str,
        columns: Sequence[str] | None = None,
        data: Any = None,
        dataframe: Any = None,
        step: int | None = None,
    ) -> None:
        rows = data if dataframe is None else dataframe
        self._logger.add_table(key, rows, self._step(key, step), columns=columns)

    log_text = log_table

    @multi_process_safe
    def after_save_checkpoint(self, checkpoint_callback: ModelCheckpoint) -> None:
        self._run = self._run or _Run(self._logger, None)  # see log_graph, which can be turned off
        self._run.add_checkpoint(checkpoint_callback)

    @multi_process_safe
    def finalize(self, status: str) -> None:
        cause = sys.exc_info()[1]
        failure: Status = "interrupted" if isinstance(cause, KeyboardInterrupt) else "failed"
        is_failure = status == "failed" and not isinstance(cause, SystemExit)  # its code decides
        self._logger._session().report(failure if is_failure else None)
        run, self._run = self._run, None
        if run is not None:
            run.end()
        self._logger.upload()


def _each(key: str, items: Any, option: str, settings: Any) -> Iterator[tuple[str, Any, Any]]:
    tagged = numbered(key, items)
    if settings is None:
        settings = [None] * len(tagged)
    if not isinstance(settings, list | tuple) or len(settings) != len(tagged):
        raise ValueError(
            f"{key!r}: expected {option} to be a list of {len(tagged)}, "
            f"got {describe_value(settings)}"
        )
    return zip(tagged, tagged.values(), settings, strict=True)


class Watch(Callback):
    """Logs histograms and norms from the start of training to its end, as `logger.watch` does."""

    def __init__(
        self,
        log_freq: int,
        log: str | None = "gradients",
        log_graph: bool = False,
        *,
        include: str | Iterable[str] | None = None,
        collective: bool = False,
    ) -> None:
        from sglog.watching import to_settings

        settings = to_settings(log, log_freq, None, include, collective)  # fail before training
        self._options: dict[str, Any] = {
            "log": log,
            "log_freq": log_freq,
            "log_graph": log_graph,
            "include": settings.include,
            "collective": collective,
        }
        self._watching: list[BaseLogger] = []

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        loggers = [item.experiment for item in trainer.loggers if isinstance(item, LightningLogger)]
        # fast_dev_run and the tuner put a DummyLogger in the place of the real ones.
        if not loggers and not isinstance(trainer.logger, DummyLogger):
            raise TypeError(
                f"Watch needs a LightningLogger among the trainer's, got {trainer.loggers}"
            )
        for logger in loggers:
            logger.watch(pl_module, **self._options)
            self._watching.append(logger)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        while self._watching:
            self._watching.pop().unwatch(pl_module)

    def on_exception(
        self, trainer: Trainer, pl_module: LightningModule, exception: BaseException
    ) -> None:
        self.on_train_end(trainer, pl_module)
