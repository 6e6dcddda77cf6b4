"""Logging chemtrain's trainers after every epoch, under the names that chemtrain gives in W&B."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from sglog import _compat
from sglog._util import LoggerError, describe_error, describe_value, log, unknown_name_message
from sglog.distributed import multi_process_safe
from sglog.integrations._extras import needs_extra
from sglog.integrations.base import Integration
from sglog.loggers import BaseLogger, to_logger
from sglog.values import EpochNumber

if TYPE_CHECKING:
    from matplotlib.figure import Figure

with needs_extra("chemtrain"):
    from chemtrain.trainers import Difftre, DifftreParallel
    from chemtrain.trainers.base import DataParallelTrainer

__all__ = ["DataParallelTask", "DifftreTask", "StatePointCheck", "log_data_parallel", "log_difftre"]
__getattr__ = _compat.renamed_in(__name__)

_PlotFn = Callable[[Any], "Figure"]
_Plots = dict[tuple[Any, Any], _PlotFn]  # by state point and prediction


def log_difftre(
    logger: BaseLogger,
    trainer: Difftre | DifftreParallel,
    plot_fns: Mapping[Any, Mapping[str, _PlotFn]] | None = None,
) -> None:
    """Log a `Difftre` or `DifftreParallel` trainer's loss, gradient norm and time every epoch.

    Args:
        logger: The logger to write to.
        trainer: The trainer, before its `train` is called.
        plot_fns: `{state_point: {prediction: fn}}`. Each `fn` takes that epoch's prediction and
            returns a matplotlib figure, for the tag `Predictions/<state_point>/<prediction>`.

    Raises:
        TypeError: If an argument is of another type.
        ValueError: If `plot_fns` names a state point or a prediction that the trainer lacks.
    """
    logger = to_logger(logger)
    if not isinstance(trainer, Difftre | DifftreParallel):
        raise TypeError(
            "log_difftre: expected a Difftre or DifftreParallel trainer, "
            f"got {describe_value(trainer)}"
        )
    task = DifftreTask(logger, _to_plots(plot_fns))
    if trainer.predictions:
        _check_names(task.plots, trainer)
    else:  # its state points are yet to be added
        trainer.add_task("pre_training", StatePointCheck(task.plots))
    trainer.add_task("post_epoch", task)


def log_data_parallel(logger: BaseLogger, trainer: DataParallelTrainer) -> None:
    """Log the losses, gradient norm and time of a trainer such as `ForceMatching` every epoch.

    Args:
        logger: The logger to write to.
        trainer: The trainer, before its `train` is called.

    Raises:
        TypeError: If an argument is of another type.
    """
    logger = to_logger(logger)
    if not isinstance(trainer, DataParallelTrainer):
        raise TypeError(
            "log_data_parallel: expected a DataParallelTrainer, such as ForceMatching, "
            f"got {describe_value(trainer)}"
        )
    trainer.add_task("post_epoch", DataParallelTask(logger))


# The tasks are callable objects: a full checkpoint pickles them with the trainer, and chemtrain
# passes the trainer to every task that is not a bound method. They are public only because those
# pickles name them.


class DataParallelTask(Integration):
    """Logs an epoch's scalars. `log_data_parallel` adds it to the trainer."""

    def __call__(self, trainer: DataParallelTrainer, **options: Any) -> None:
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
        self.logger.add_scalars(scalars, EpochNumber(trainer._epoch))
        self.logger.upload()


class DifftreTask(Integration):
    """Logs an epoch's scalars and figures. `log_difftre` adds it to the trainer."""

    def __init__(self, logger: BaseLogger, plots: _Plots) -> None:
        super().__init__(logger)
        self.plots = plots

    def __call__(self, trainer: Difftre | DifftreParallel, **options: Any) -> None:
        scalars = {
            "Epoch loss": trainer.epoch_losses[-1],
            "Gradient norm": trainer.gradient_norm_history[-1],
            "Elapsed time": trainer.update_times[trainer._epoch],
        }
        self.logger.add_scalars(scalars, EpochNumber(trainer._epoch))
        self._log_figures(trainer)
        self.logger.upload()

    @multi_process_safe
    def _log_figures(self, trainer: Difftre | DifftreParallel) -> None:
        for (state_point, name), plot in self.plots.items():
            predicted = trainer.predictions[state_point].get(trainer._epoch)
            if predicted is None:  # the epoch's batches left this state point out
                continue
            tag = f"Predictions/{state_point}/{name}"
            if name not in predicted:
                self.warn_once(tag, _unknown_prediction(state_point, name, predicted))
                continue
            try:
                with _closing_new_figures():
                    self.logger.add_figure(tag, plot(predicted[name]), EpochNumber(trainer._epoch))
            except LoggerError:  # what strict=True asks for
                raise
            except Exception as error:  # the user's function can raise anything
                message = (
                    f"plot_fns[{state_point!r}][{name!r}] gave no figure "
                    f"({describe_error(error)}). Training goes on, and it is tried every epoch."
                )
                log.debug("sglog: %s", message, exc_info=error)
                self.warn_once(tag, message)


class StatePointCheck:
    """Raises as training starts if `plot_fns` names a state point that the trainer lacks."""

    def __init__(self, plots: _Plots) -> None:
        self._plots = plots

    def __call__(self, trainer: Difftre | DifftreParallel, **options: Any) -> None:
        for state_point, _ in self._plots:
            _check_state_point(state_point, trainer)


@contextlib.contextmanager
def _closing_new_figures() -> Iterator[None]:
    """Close the figures that the block opens. A function that fails would leak one an epoch."""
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


def _check_names(plots: _Plots, trainer: Difftre | DifftreParallel) -> None:
    """Check the state points, and the predictions of those that have been trained on."""
    for state_point, name in plots:
        _check_state_point(state_point, trainer)
        by_epoch = trainer.predictions[state_point]
        if by_epoch and name not in (latest := by_epoch[max(by_epoch)]):
            raise ValueError(_unknown_prediction(state_point, name, latest))


def _check_state_point(state_point: object, trainer: Difftre | DifftreParallel) -> None:
    if state_point not in trainer.predictions:
        raise ValueError(
            f"log_difftre: plot_fns names the state point {state_point!r}, but the trainer has "
            f"only {list(trainer.predictions)}; add it before calling log_difftre"
        )


def _unknown_prediction(state_point: object, name: object, predicted: Mapping[Any, Any]) -> str:
    message = unknown_name_message("prediction", name, map(str, predicted))
    return f"log_difftre: plot_fns[{state_point!r}]: {message}"
