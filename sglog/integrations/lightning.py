"""sglog as a logger of PyTorch Lightning, and so of nequip."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from sglog.errors import describe
from sglog.integrations._checkpoints import CheckpointFollower
from sglog.integrations._evaluation import Evaluation
from sglog.integrations._extras import needs_extra
from sglog.integrations._media import log_picture, numbered
from sglog.loggers.base import BaseLogger, to_logger
from sglog.ranks import multi_process_safe
from sglog.run.manifest import Status
from sglog.values.text import flatten

with needs_extra("lightning"):
    from lightning.pytorch import Callback, LightningModule, Trainer
    from lightning.pytorch.callbacks import ModelCheckpoint
    from lightning.pytorch.loggers.logger import DummyLogger, Logger

__all__ = ["LightningLogger", "Watch"]


class LightningLogger(Logger):
    """Pass it to `Trainer(logger=...)`. It never closes the run, so fit can be followed by test."""

    def __init__(self, logger: BaseLogger) -> None:
        super().__init__()
        self._logger = to_logger(logger)
        self._checkpoints: CheckpointFollower | None = None
        self._evaluation: Evaluation | None = None
        self._epoch: Any = None

    def _on_main_rank(self) -> bool:
        return self._logger._on_main_rank()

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
        self._logger.add_config("hyper_params", params)

    @multi_process_safe
    def log_graph(self, model: Any, input_array: Any = None) -> None:
        """Lightning calls this as a fit, validate or test starts: the one sign of which it is."""
        if input_array is not None:
            self._logger.add_model_graph("graph", model, input_array)
        elif trainer := getattr(model, "_trainer", None):
            self._evaluation = None if trainer.state.fn == "fit" else Evaluation(self._logger)

    @multi_process_safe
    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        if self._evaluation is not None and step is not None:
            for tag, value in flatten(metrics).items():
                if tag != "epoch":
                    self._evaluation.log(tag, value, step)
            return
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
            log_picture(self._logger, tag, image, step, text)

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
            self._logger.add_audio(tag, audio, step, sample_rate=44100 if rate is None else rate)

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
            self._logger.add_video(tag, video, step, fps=4 if rate is None else rate)

    @multi_process_safe
    def log_table(
        self,
        key: str,
        columns: Sequence[str] | None = None,
        data: Any = None,
        dataframe: Any = None,
        step: int | None = None,
    ) -> None:
        self._logger.add_table(key, data if dataframe is None else dataframe, step, columns=columns)

    log_text = log_table

    @multi_process_safe
    def after_save_checkpoint(self, checkpoint_callback: ModelCheckpoint) -> None:
        path = os.fspath(checkpoint_callback._last_checkpoint_saved).removeprefix("file://")
        if "://" not in path:  # else Lightning has stored it remotely itself
            self._checkpoints = self._checkpoints or CheckpointFollower(self._logger)
            self._checkpoints.add(path, rotates=checkpoint_callback.save_top_k != -1)

    @multi_process_safe
    def finalize(self, status: str) -> None:
        is_interrupt = isinstance(sys.exc_info()[1], KeyboardInterrupt)
        failure: Status = "interrupted" if is_interrupt else "failed"
        self._logger._session().report(failure if status == "failed" else None)
        checkpoints, self._checkpoints, self._evaluation = self._checkpoints, None, None
        if checkpoints is not None:
            checkpoints.catch_up()
        self._logger.upload()


def _each(key: str, items: Any, option: str, settings: Any) -> Iterator[tuple[str, Any, Any]]:
    tagged = numbered(key, items)
    if settings is None:
        settings = [None] * len(tagged)
    if not isinstance(settings, list | tuple) or len(settings) != len(tagged):
        raise ValueError(
            f"{key!r}: expected {option} to be a list of {len(tagged)}, got {describe(settings)}"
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
        from sglog.watching.watcher import to_settings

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
