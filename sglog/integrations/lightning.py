"""sglog as a logger of Lightning, as `lightning` or as `pytorch_lightning`, and so of nequip."""

from __future__ import annotations

import os
import sys
import time
import weakref
from argparse import Namespace
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from sglog._util import describe_value, log
from sglog.distributed import multi_process_safe
from sglog.integrations._evaluation import EvaluationSteps
from sglog.integrations._lightning_packages import (
    DUMMY_LOGGERS,
    MODEL_CHECKPOINTS,
    ON_EXCEPTION_CHECKPOINTS,
    Callback,
    Logger,
)
from sglog.integrations._media import layered_picture, log_picture, numbered
from sglog.integrations.base import Integration
from sglog.integrations.checkpoint_follower import CheckpointFollower
from sglog.loggers import BaseLogger
from sglog.values import GlobalStep, flatten

if TYPE_CHECKING:
    from lightning.pytorch import LightningModule, Trainer
    from lightning.pytorch.callbacks import ModelCheckpoint
    from matplotlib.figure import Figure
    from numpy.typing import ArrayLike
    from pandas import DataFrame
    from PIL.Image import Image
    from torch import Tensor, nn

__all__ = ["LightningLogger", "Watch"]


class _TrainerStage:
    """The steps and checkpoints of one call of fit, validate or test, on the main rank."""

    def __init__(self, integration: Integration, trainer: Trainer | None) -> None:
        self._began = time.time()
        self._trainer = weakref.ref(trainer) if trainer else lambda: None
        self.is_fit = trainer is None or trainer.state.fn == "fit"
        self.steps = EvaluationSteps(integration)
        self._checkpoints = CheckpointFollower(integration.logger)
        self._savers_awaiting_link: list[ModelCheckpoint] = []
        for saver in self._callbacks(MODEL_CHECKPOINTS):
            if saver.best_model_path and os.path.dirname(saver.best_model_path) == saver.dirpath:
                self._checkpoints.restore_best(saver.best_model_path)

    def _callbacks(self, kinds: tuple[type, ...]) -> list[Any]:
        return [c for c in getattr(self._trainer(), "callbacks", ()) if isinstance(c, kinds)]

    @property
    def is_in_validation_batch(self) -> bool:
        trainer = self._trainer()
        if trainer is None or not trainer.validating:
            return False
        return trainer._logger_connector._first_loop_iter is not None

    def add_checkpoint(self, saver: ModelCheckpoint) -> None:
        """Add the checkpoint that `saver` has just saved to the run."""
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
            self._savers_awaiting_link.append(saver)

    def add_links(self) -> None:
        """Add the links of `save_last="link"`, which Lightning makes after telling its loggers."""
        while self._savers_awaiting_link:
            saver = self._savers_awaiting_link.pop()
            if path := os.fspath(saver.last_model_path).removeprefix("file://"):
                # Not resumable, so that latest_checkpoint goes by when its target was saved.
                self._checkpoints.add(path, f"{saver.state_key} link", resumable=False)
                self._checkpoints.catch_up()

    def end(self) -> None:
        """Add the checkpoints that are still missing from the run."""
        self.add_links()
        for saver in self._callbacks(ON_EXCEPTION_CHECKPOINTS):  # it tells no logger
            if os.path.exists(saver.ckpt_path) and os.path.getmtime(saver.ckpt_path) > self._began:
                self._checkpoints.add(saver.ckpt_path, saver.state_key)
        self._checkpoints.catch_up()


class LightningLogger(Integration, Logger):
    """A logger for `Trainer(logger=...)` that writes metrics, media and checkpoints to sglog.

    Its media methods take the arguments of Lightning's `WandbLogger`. It never closes the run, so
    `fit` can be followed by `test`.

    Args:
        logger: The logger to write to.

    Raises:
        TypeError: If `logger` is not an sglog logger.
    """

    _stage: _TrainerStage | None = None  # while the trainer runs; a pickle leaves it out

    def __init__(self, logger: BaseLogger) -> None:
        super().__init__(logger)
        self._epoch: object = None

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_stage": None}

    @property
    def experiment(self) -> BaseLogger:
        """The sglog logger, for all that this class has no method for."""
        return self.logger

    @property
    def save_dir(self) -> str:
        """The run folder. Lightning saves checkpoints in its `checkpoints/` by default."""
        return self.logger.local_dir()

    log_dir = save_dir

    @property
    def name(self) -> str:
        """An empty name, because Lightning saves in `<save_dir>/<name>/<version>/checkpoints`."""
        return ""

    @property
    def version(self) -> str:
        """An empty version, so that Lightning makes no subfolder for it."""
        return ""

    @multi_process_safe
    def log_hyperparams(
        self, params: Mapping[str, object] | Namespace, *args: Any, **kwargs: Any
    ) -> None:
        """Log `params` as the config `hyper_params`, or warn if that cannot be done."""
        try:
            self.logger.add_config("hyper_params", params)
        except (TypeError, ValueError) as error:  # Lightning collected them, not the user
            log.warning("sglog: the hyperparameters are left out. %s", error)

    @multi_process_safe
    def log_graph(self, model: nn.Module, input_array: Tensor | None = None) -> None:
        """Log the model's graph under the tag `graph`, if there is an input to trace it with.

        Lightning calls this without one as a fit, validate or test starts. That is a logger's only
        sign of which of them it is.

        Args:
            model: The model.
            input_array: An example input.
        """
        if input_array is not None:
            self.logger.add_model_graph("graph", model, input_array)
        elif trainer := getattr(model, "_trainer", None):
            self._stage = _TrainerStage(self, trainer)

    def _step(self, tag: str, step: int | None) -> GlobalStep:
        stage = self._stage
        return step if stage is None or stage.is_fit else stage.steps.beside_curve(tag, step)

    @multi_process_safe
    def log_metrics(self, metrics: Mapping[str, object], step: int | None = None) -> None:
        """Log metrics, and start an upload when their `epoch` changes.

        Args:
            metrics: Values by tag, as `BaseLogger.log` takes them.
            step: The step. In `validate` and `test`, a value whose curve has reached this step
                goes on the axis `evaluation` instead.

        Raises:
            TypeError, ValueError: If a value cannot be logged.
        """
        stage = self._stage
        if stage:
            stage.add_links()
        if stage and step is not None and not stage.is_fit:
            for tag, value in flatten(metrics).items():
                if tag != "epoch":
                    self.logger.log({tag: value}, stage.steps.beside_curve(tag, step))
        elif stage and step is not None and stage.is_in_validation_batch:
            for tag, value in flatten(metrics).items():  # their count is in no checkpoint
                self.logger.log({tag: value}, stage.steps.after_curve(tag, step))
        else:
            self.logger.log(metrics, step)
            if metrics.get("epoch", self._epoch) != self._epoch:
                self._epoch = metrics["epoch"]
                self.logger.upload()

    @multi_process_safe
    def log_image(
        self,
        key: str,
        images: Sequence[ArrayLike | Image | Figure | str | os.PathLike[str]],
        step: int | None = None,
        *,
        caption: Sequence[str] | None = None,
        boxes: Sequence[object] | None = None,
        masks: Sequence[object] | None = None,
        classes: Sequence[object] | None = None,
    ) -> None:
        """Log pictures.

        Args:
            key: The tag. Several items get `key_0`, `key_1` and so on.
            images: A list of (C, H, W) tensors, (H, W, C) arrays, PIL images, matplotlib figures,
                paths of image files, `sglog.Image`s or `wandb.Image`s.
            step: The step. With None, each tag counts its own.
            caption: A caption for each picture.
            boxes: The boxes of each picture, as `wandb.Image` or `sglog.Image` takes them.
            masks: The masks of each picture, likewise.
            classes: For each picture, a list of dicts with a class's "id" and "name".

        Raises:
            TypeError, ValueError: If an item cannot be logged, or a list has another length.
        """
        options = {"caption": caption, "boxes": boxes, "masks": masks, "classes": classes}
        columns = [_with_settings(key, images, *option) for option in options.items()]
        for (tag, image, text), *others in zip(*columns, strict=True):
            layers = [setting for _, _, setting in others]
            if any(setting is not None for setting in layers):
                image = layered_picture(tag, image, *layers)
            log_picture(self.logger, tag, image, self._step(tag, step), text)

    @multi_process_safe
    def log_audio(
        self,
        key: str,
        audios: Sequence[ArrayLike],
        step: int | None = None,
        *,
        sample_rate: Sequence[int] | None = None,
    ) -> None:
        """Log sounds.

        Args:
            key: The tag. Several items get `key_0`, `key_1` and so on.
            audios: A list of tensors or arrays of shape (T,), (C, T) or (T, C): floats from -1
                to 1, or 16-bit integers.
            step: The step. With None, each tag counts its own.
            sample_rate: The samples per second of each sound. By default 44100.

        Raises:
            TypeError, ValueError: If an item cannot be logged, or `sample_rate` has another length.
        """
        for tag, audio, rate in _with_settings(key, audios, "sample_rate", sample_rate):
            self.logger.add_audio(
                tag, audio, self._step(tag, step), sample_rate=44100 if rate is None else rate
            )

    @multi_process_safe
    def log_video(
        self,
        key: str,
        videos: Sequence[ArrayLike],
        step: int | None = None,
        *,
        fps: Sequence[float] | None = None,
    ) -> None:
        """Log videos.

        Args:
            key: The tag. Several items get `key_0`, `key_1` and so on.
            videos: A list of tensors or arrays of shape (T, C, H, W).
            step: The step. With None, each tag counts its own.
            fps: The frames per second of each video. By default 4.

        Raises:
            TypeError, ValueError: If an item cannot be logged, or `fps` has another length.
        """
        for tag, video, rate in _with_settings(key, videos, "fps", fps):
            self.logger.add_video(
                tag, video, self._step(tag, step), fps=4 if rate is None else rate
            )

    @multi_process_safe
    def log_table(
        self,
        key: str,
        columns: Sequence[str] | None = None,
        data: Sequence[Sequence[object]] | None = None,
        dataframe: DataFrame | None = None,
        step: int | None = None,
    ) -> None:
        """Log a table, from either `data` or `dataframe`. `log_text` is the same method.

        Args:
            key: The tag.
            columns: The name of each column.
            data: A list of rows. A cell can hold media as in `add_table`, also W&B's own.
            dataframe: A pandas DataFrame, in place of `data`.
            step: The step. With None, the tag counts its own.

        Raises:
            TypeError, ValueError: If the rows do not make a table.
        """
        rows: Any = data if dataframe is None else dataframe
        self.logger.add_table(key, rows, self._step(key, step), columns=columns)

    log_text = log_table

    @multi_process_safe
    def after_save_checkpoint(self, checkpoint_callback: ModelCheckpoint) -> None:
        """Add the checkpoint that the callback has just saved to the run. Lightning calls this."""
        # There is no stage yet if the call of log_graph is turned off.
        self._stage = self._stage or _TrainerStage(self, None)
        self._stage.add_checkpoint(checkpoint_callback)

    @multi_process_safe
    def finalize(self, status: str) -> None:
        """Report how a fit, validate or test ended, and start an upload. Lightning calls this."""
        cause = sys.exc_info()[1]
        if status == "failed" and not isinstance(cause, SystemExit):  # there, the code decides
            self.report_end("interrupted" if isinstance(cause, KeyboardInterrupt) else "failed")
        else:
            self.report_end(None)
        stage, self._stage = self._stage, None
        if stage is not None:
            stage.end()
        self.logger.upload()


def _with_settings(
    key: str, items: Any, option: str, settings: Any
) -> Iterator[tuple[str, Any, Any]]:
    """Pair each item with its tag, and with its value of the argument that is named `option`."""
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
    """A callback that logs histograms and norms of the model for as long as it trains.

    It calls `watch` on the logger of each `LightningLogger` that the trainer has.

    Args:
        log_freq: The number of optimizer steps from one logging to the next.
        log: "gradients", "parameters", "all" or None.
        log_graph: Whether to log the model's graph too.
        include: A glob or several, such as "*.weight". Only parameters that match are logged.
        collective: Whether every rank takes part, which sharded parameters need.

    Raises:
        TypeError, ValueError: If an argument is none of these.
    """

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
        """Start watching. Raises `TypeError` if the trainer has no `LightningLogger`."""
        loggers = [item.experiment for item in trainer.loggers if isinstance(item, LightningLogger)]
        # fast_dev_run and the tuner put a DummyLogger in the place of the real ones.
        if not loggers and not isinstance(trainer.logger, DUMMY_LOGGERS):
            raise TypeError(
                f"Watch needs a LightningLogger among the trainer's, got {trainer.loggers}"
            )
        for logger in loggers:
            logger.watch(pl_module, **self._options)
            self._watching.append(logger)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Stop watching."""
        while self._watching:
            self._watching.pop().unwatch(pl_module)

    def on_exception(
        self, trainer: Trainer, pl_module: LightningModule, exception: BaseException
    ) -> None:
        """Stop watching, since Lightning calls no `on_train_end` after an exception."""
        self.on_train_end(trainer, pl_module)
