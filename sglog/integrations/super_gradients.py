"""sglog as the logger of SuperGradients' Trainer. `docs/super-gradients.md` is the guide.

Importing this registers the key `sglog`, and wraps the step in which the Trainer picks its folder
and loads a checkpoint. That step comes before the Trainer looks at its logger, so no logger could
otherwise name the folder or fetch the checkpoint. With any other logger the step is unchanged.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import sys
import weakref
from pathlib import Path
from typing import Any

from sglog import _compat
from sglog._util import LoggerError, MissingFileError, log, read_option, to_bool
from sglog.integrations._extras import needs_extra
from sglog.integrations._super_gradients_detection import DetectionPredictionLogger
from sglog.integrations._torn import is_torn
from sglog.integrations.base import Integration
from sglog.integrations.checkpoint_follower import copy_atomically
from sglog.loggers import BaseLogger, create_logger
from sglog.storage import storage_location

with needs_extra("super-gradients"):
    from super_gradients import Trainer
    from super_gradients.common.decorators.code_save_decorator import saved_codes
    from super_gradients.common.environment import checkpoints_dir_utils as run_dirs
    from super_gradients.common.environment.ddp_utils import broadcast_from_master
    from super_gradients.common.registry import register_sg_logger
    from super_gradients.common.sg_loggers import BaseSGLogger
    from super_gradients.training.utils import HpmStruct, get_param
    from super_gradients.training.utils.callbacks import Callback, PhaseContext

__all__ = ["DetectionPredictionLogger", "InterruptionReporter", "SuperGradientsLogger"]
__getattr__ = _compat.renamed_in(__name__)

_KEY = "sglog"
_SNAPSHOTS = "averaging_snapshots.pkl"
_UPLOAD_FLAGS = ("save_checkpoints_remote", "save_tensorboard_remote", "save_logs_remote")
# Not a flag on the adapter: each train() can wrap the same logger in a new one.
_with_checkpoints: weakref.WeakSet[BaseLogger] = weakref.WeakSet()


class SuperGradientsLogger(Integration):
    """A logger for `training_params["sg_logger"]`. It has every method of the logger it wraps.

    The logger's folder becomes the Trainer's `checkpoints_dir_path`.

    Args:
        logger: The logger to write to. It stays open after `train()`, and is yours to close.

    Raises:
        TypeError: If `logger` is not an sglog logger.
    """

    def __init__(self, logger: BaseLogger) -> None:
        super().__init__(logger)
        self._is_trainers_own = False

    def add_checkpoint(self, *args: Any, **kwargs: Any) -> None:
        """Save a checkpoint. The arguments are those of `BaseLogger.add_checkpoint`."""
        self.logger.add_checkpoint(*args, **kwargs)
        _with_checkpoints.add(self.logger)

    def close(self) -> None:
        """End one `train()`: close a logger made from the recipe, or else only start an upload."""
        if self._is_trainers_own:
            self.logger.close()
        else:
            self.logger.upload()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "logger":  # copy and pickle ask an empty instance
            raise AttributeError(name)
        return getattr(self.logger, name)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.logger!r})"


class InterruptionReporter(Integration, Callback):
    """A phase callback that reports Ctrl-C, so that the run's status is "interrupted".

    The Trainer swallows Ctrl-C, which shows only as an end that skips the last phase. sglog adds
    this callback by itself. It is public only because pickled `training_params` name it.
    """

    def __init__(self, logger: BaseLogger) -> None:
        super().__init__(logger)
        self._is_complete = False

    def on_average_best_models_validation_end(self, context: PhaseContext) -> None:
        """Note that the last phase was reached. It is, also with no average or an early stop."""
        self._is_complete = True

    def on_training_end(self, context: PhaseContext) -> None:
        """Report an interruption if training ends before the last phase, with no exception."""
        is_interrupted = not self._is_complete and sys.exc_info()[1] is None
        self.report_end("interrupted" if is_interrupted else None)

    def __repr__(self) -> str:  # it is listed in the run's config
        return "sglog"


def _is_from_config(sg_logger: object) -> bool:
    return isinstance(sg_logger, SuperGradientsLogger) and sg_logger._is_trainers_own


def _must_resume(params: HpmStruct) -> bool:
    names = ("resume", "run_id", "resume_from_remote_sg_logger")
    return any(get_param(params, name) for name in names)


def _checkpoint_name(params: HpmStruct) -> str:
    return str(get_param(params, "ckpt_name", "ckpt_latest.pth"))


def _from_config(trainer: Trainer, new_run_id: str) -> SuperGradientsLogger:
    """Open a logger in the folder that the Trainer would have picked."""
    params = trainer.training_params
    config = dict(get_param(params, "sg_logger_params") or {})
    storage = read_option("storage_location", storage_location, config.get("storage_location"))
    if storage != "local" and not any(
        read_option(name, to_bool, config.get(name, True)) for name in _UPLOAD_FLAGS
    ):
        raise ValueError(
            f"sg_logger_params: nothing would be sent to {storage}, since SuperGradients turns "
            f"these off by default: {', '.join(_UPLOAD_FLAGS)}. Set them to True"
        )

    root, name = trainer.ckpt_root_dir, trainer.experiment_name
    experiment = Path(run_dirs.get_experiment_dir_path(name, root))
    run_id, ckpt_name = get_param(params, "run_id"), _checkpoint_name(params)
    resumed = _must_resume(params) or read_option("resumed", to_bool, config.get("resumed", False))
    if run_id:
        run_dirs.validate_run_id(run_id, name, root)
    elif get_param(params, "resume_path"):
        resumed = False  # other weights in a new folder: not the run that storage holds
    elif resumed and not get_param(params, "resume_from_remote_sg_logger"):
        run_id = run_dirs.get_latest_run_id(name, root)
        if run_id is None and (experiment / ckpt_name).is_file():
            run_id = "."  # from before SuperGradients had RUN_ folders
        elif run_id is None and storage == "local" and _must_resume(params):
            raise MissingFileError(f"resume=True, but no run in {experiment} has a {ckpt_name}")

    folder = experiment / (run_id or new_run_id)
    adapter = SuperGradientsLogger(
        create_logger(config, experiment_name=name, resumed=resumed, checkpoints_dir_path=folder)
    )
    adapter._is_trainers_own = True
    return adapter


def _check_params(adapter: SuperGradientsLogger, params: HpmStruct) -> None:
    """Raise `ValueError` if the Trainer cannot use this logger with these `training_params`."""
    logger = adapter.logger
    folder, run_id = Path(logger.local_dir()), get_param(params, "run_id")
    if not adapter.is_main_rank():
        raise ValueError("SuperGradients logs and saves on rank 0 only, so main_rank must be 0")
    if run_id and Path(run_id).name != folder.name:
        raise ValueError(
            f"run_id is {run_id!r}, but the logger's folder is {folder}. To continue that run, "
            "give the logger its folder as checkpoints_dir_path, with resumed=True"
        )
    if logger in _with_checkpoints and not _must_resume(params):
        raise ValueError(
            f"training again would overwrite the checkpoints in {folder}. Set resume=True in "
            "training_params to go on from them, or use a logger with another experiment_name"
        )


def _fetch_checkpoints(logger: BaseLogger, trainer: Trainer) -> bool:
    """Download what the Trainer resumes from, and return whether there is a checkpoint."""
    params = trainer.training_params
    if get_param(params, "resume_path"):
        return True
    if not (logger.resumed or _must_resume(params)):
        return False
    try:
        logger.download_remote_ckpt(_checkpoint_name(params))
    except FileNotFoundError as error:
        if _must_resume(params):
            raise MissingFileError(f"the Trainer cannot resume: {error}") from None
        log.warning("sglog: %s, so training starts at epoch 0", error)
        return False
    # The remaining epochs may not save these again, and they are read from the folder.
    for name in (trainer.ckpt_best_name, trainer.average_model_checkpoint_filename):
        with contextlib.suppress(FileNotFoundError, LoggerError):
            logger.download_remote_ckpt(name)
    with contextlib.suppress(FileNotFoundError, LoggerError):
        logger.download_remote_ckpt(_SNAPSHOTS)
        _set_aside_if_torn(Path(logger.local_dir(), _SNAPSHOTS))
    return True


def _set_aside_if_torn(path: Path) -> None:
    """Rename torn snapshots. They are rewritten in place, so a kill or an upload can tear them."""
    if is_torn(path):
        path.replace(path.with_suffix(".torn"))
        log.warning("sglog: %s is torn, so the average starts anew", path)


def _keep_recipe_and_code(logger: BaseLogger) -> None:
    """Put the Hydra recipe and the code that SuperGradients has saved in the run folder.

    `resume_experiment` and `evaluate_checkpoint` look for the recipe there.
    """
    folder = Path(logger.local_dir())
    recipe, kept = folder.parent / ".hydra", folder / ".hydra"
    if run_dirs.is_run_dir(folder) and recipe.is_dir() and not kept.exists():
        copy_atomically(recipe, kept)
    for name, code in saved_codes.items():
        path = folder / f"{name.removesuffix('.py')}.py"
        path.write_text(code, "utf-8")
        logger.add_file(path)


def _open_run(trainer: Trainer, new_run_id: str) -> tuple[str, bool]:
    """Set up the run on the main rank. Return its folder, and whether to load a checkpoint."""
    params, earlier = trainer.training_params, trainer.sg_logger
    if _is_from_config(earlier):
        earlier.close()  # still open if the last train() failed while it was setting up
    if params.sg_logger == _KEY or _is_from_config(params.sg_logger):  # params can be reused
        params.sg_logger = _from_config(trainer, new_run_id)
    trainer.sg_logger = adapter = params.sg_logger
    try:
        _check_params(adapter, params)
        loads = _fetch_checkpoints(adapter.logger, trainer)
        _keep_recipe_and_code(adapter.logger)
    except BaseException:
        adapter.close()
        raise
    others = [c for c in params.phase_callbacks or () if not isinstance(c, InterruptionReporter)]
    params.phase_callbacks = [InterruptionReporter(adapter.logger), *others]
    return adapter.logger.local_dir(), loads


_load_as_usual = Trainer._load_checkpoint_to_model


@functools.wraps(_load_as_usual)
def _load_from_run_folder(trainer: Trainer) -> None:
    """Stand in for the Trainer's step: let the logger name the folder and fetch the checkpoint."""
    params, root = trainer.training_params, trainer.ckpt_root_dir
    if isinstance(params.sg_logger, BaseLogger):
        raise TypeError(f"sg_logger: expected SuperGradientsLogger(logger), got {params.sg_logger}")
    if params.sg_logger != _KEY and not isinstance(params.sg_logger, SuperGradientsLogger):
        _load_as_usual(trainer)
        return

    # Both are collectives. The second holds the other ranks until the checkpoint is there.
    new_run_id = run_dirs.generate_run_id()
    folder, loads = broadcast_from_master(
        None if trainer.ddp_silent_mode else _open_run(trainer, new_run_id)
    )
    if not loads:
        trainer.checkpoints_dir_path, trainer.load_checkpoint = folder, False
        trainer.checkpoint, trainer.start_epoch = {}, 0
        return
    # The Trainer joins run_id to its experiment's folder, so an absolute one replaces that.
    trainer.training_params, trainer.ckpt_root_dir = copy.copy(params), folder
    trainer.training_params.override(run_id=folder, resume_from_remote_sg_logger=False)
    try:
        _load_as_usual(trainer)
    finally:
        trainer.training_params, trainer.ckpt_root_dir = params, root


BaseSGLogger.register(SuperGradientsLogger)  # else the Trainer warns that nothing reaches the disk
register_sg_logger(_KEY)(SuperGradientsLogger)
DetectionPredictionLogger.__module__ = __name__  # so that checkpoints name no private module
Trainer._load_checkpoint_to_model = _load_from_run_folder
