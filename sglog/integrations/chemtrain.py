"""Logging chemtrain's trainers after every epoch, under the names that chemtrain gives in W&B."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from sglog._util import (
    ErrorReporter,
    LoggerError,
    describe_error,
    describe_value,
    unknown_name_message,
)
from sglog.distributed import multi_process_safe
from sglog.integrations._extras import needs_extra
from sglog.loggers import BaseLogger, to_logger
from sglog.values import EpochNumber

with needs_extra("chemtrain"):
    from chemtrain.trainers import Difftre, DifftreParallel
    from chemtrain.trainers.base import DataParallelTrainer

__all__ = ["log_data_parallel", "log_difftre"]

_PlotFn = Callable[[Any], Any]
_Plots = dict[tuple[Any, Any], _PlotFn]  # by state point and prediction


def log_difftre(
    logger: BaseLogger, trainer: Any, plot_fns: Mapping[Any, Mapping[str, _PlotFn]] | None = None
) -> None:
    """Log a `Difftre` or `DifftreParallel` trainer's loss, gradient norm and time every epoch.

    `plot_fns` is `{state_point: {prediction: fn}}`. Each `fn` takes that epoch's prediction and
    returns a matplotlib figure.
    """
    logger = to_logger(logger)
    if not isinstance(trainer, Difftre | DifftreParallel):
        raise TypeError(
            "log_difftre: expected a Difftre or DifftreParallel trainer, "
            f"got {describe_value(trainer)}"
        )
    task = _DifftreTask(logger, _to_plots(plot_fns))
    if trainer.predictions:
        _check_names(task.plots, trainer)
    else:  # its state points are yet to be added
        trainer.add_task("pre_training", _StatePointCheck(task.plots))
    trainer.add_task("post_epoch", task)


def log_data_parallel(logger: BaseLogger, trainer: Any) -> None:
    """Log the losses, gradient norm and time of a trainer such as `ForceMatching` every epoch."""
    logger = to_logger(logger)
    if not isinstance(trainer, DataParallelTrainer):
        raise TypeError(
            "log_data_parallel: expected a DataParallelTrainer, such as ForceMatching, "
            f"got {describe_value(trainer)}"
        )
    trainer.add_task("post_epoch", _DataParallelTask(logger))


# The tasks are callable objects: a full checkpoint pickles them with the trainer, and chemtrain
# passes the trainer to every task that is not a bound method.


class _DataParallelTask:
    def __init__(self, logger: BaseLogger) -> None:
        self._logger = logger

    def __call__(self, trainer: Any, **options: Any) -> None:
        scalars = {
            "training": trainer.train_losses[-1],
            "gradient_norm": trainer.gradient_norm_history[-1],
            "duration": trainer.update_times[trainer._epoch],
        }
        if trainer.val_losses:
            scalars["validation"] = trainer.val_losses[-1]
        # Unlike the other losses, these have an entry for every batch.
        batches = trainer._batches_per_epoch["training"]
        for target, losses in trainer.train_target_losses.items():
            scalars[f"targets/{target}/training"] = sum(losses[-batches:]) / batches
        for target, losses in trainer.val_target_losses.items():
            if losses:
                scalars[f"targets/{target}/validation"] = losses[-1]
        self._logger.add_scalars(scalars, EpochNumber(trainer._epoch))
        self._logger.upload()


class _DifftreTask:
    def __init__(self, logger: BaseLogger, plots: _Plots) -> None:
        self._logger, self.plots = logger, plots
        self._trouble = ErrorReporter()

    def __call__(self, trainer: Any, **options: Any) -> None:
        scalars = {
            "Epoch loss": trainer.epoch_losses[-1],
            "Gradient norm": trainer.gradient_norm_history[-1],
            "Elapsed time": trainer.update_times[trainer._epoch],
        }
        self._logger.add_scalars(scalars, EpochNumber(trainer._epoch))
        _log_figures(self._logger, trainer, self.plots, self._trouble)
        self._logger.upload()


class _StatePointCheck:
    def __init__(self, plots: _Plots) -> None:
        self._plots = plots

    def __call__(self, trainer: Any, **options: Any) -> None:
        for state_point, _ in self._plots:
            _check_state_point(state_point, trainer)


@multi_process_safe
def _log_figures(logger: BaseLogger, trainer: Any, plots: _Plots, trouble: ErrorReporter) -> None:
    for (state_point, name), plot in plots.items():
        predicted = trainer.predictions[state_point].get(trainer._epoch)
        if predicted is None:  # the epoch's batches left this state point out
            continue
        tag = f"Predictions/{state_point}/{name}"
        if name not in predicted:
            trouble.warn(tag, _unknown_prediction(state_point, name, predicted))
            continue
        try:
            with _closing_new_figures():
                logger.add_figure(tag, plot(predicted[name]), EpochNumber(trainer._epoch))
        except LoggerError:  # what strict=True asks for
            raise
        except Exception as error:
            message = (
                f"plot_fns[{state_point!r}][{name!r}] gave no figure ({describe_error(error)})."
            )
            trouble.fail(tag, f"{message} Training goes on, and it is tried every epoch.", error)


@contextlib.contextmanager
def _closing_new_figures() -> Iterator[None]:
    """A function that fails halfway would otherwise leave a figure open every epoch."""
    pyplot = sys.modules.get("matplotlib.pyplot")
    earlier = set(pyplot.get_fignums() if pyplot else ())
    try:
        yield
    finally:
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            for number in set(pyplot.get_fignums()) - earlier:
                pyplot.close(number)


def _to_plots(plot_fns: object) -> _Plots:
    if plot_fns is None:
        return {}
    if not isinstance(plot_fns, Mapping):
        raise _wrong_type("plot_fns", "{state_point: {prediction: function}}", plot_fns)
    plots = {}
    for state_point, functions in plot_fns.items():
        if not isinstance(functions, Mapping):
            raise _wrong_type(f"plot_fns[{state_point!r}]", "{prediction: function}", functions)
        for name, plot in functions.items():
            if not callable(plot):
                raise _wrong_type(f"plot_fns[{state_point!r}][{name!r}]", "a function", plot)
            plots[state_point, name] = plot
    return plots


def _wrong_type(where: str, expected: str, given: object) -> TypeError:
    return TypeError(f"log_difftre: expected {where} to be {expected}, got {describe_value(given)}")


def _check_names(plots: _Plots, trainer: Any) -> None:
    """The names of a state point's predictions are known only once it has been trained on."""
    for state_point, name in plots:
        _check_state_point(state_point, trainer)
        by_epoch = trainer.predictions[state_point]
        if by_epoch and name not in (latest := by_epoch[max(by_epoch)]):
            raise ValueError(_unknown_prediction(state_point, name, latest))


def _check_state_point(state_point: object, trainer: Any) -> None:
    if state_point not in trainer.predictions:
        raise ValueError(
            f"log_difftre: plot_fns names the state point {state_point!r}, but the trainer has "
            f"only {list(trainer.predictions)}; add it before calling log_difftre"
        )


def _unknown_prediction(state_point: object, name: object, predicted: Mapping[Any, Any]) -> str:
    complaint = unknown_name_message("prediction", name, map(str, predicted))
    return f"log_difftre: plot_fns[{state_point!r}]: {complaint}"
