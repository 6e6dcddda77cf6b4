"""sglog as a callback of transformers' Trainer. Importing this makes `report_to="sglog"` work."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from typing import Any

from sglog.distributed import multi_process_safe
from sglog.integrations._by_name import NAME, config_from_environment
from sglog.integrations._evaluation import EvaluationSteps
from sglog.integrations._extras import needs_extra
from sglog.integrations._transformers_checkpoints import SAVER, add_unannounced
from sglog.integrations._transformers_runs import NamedRun, run_for
from sglog.integrations.base import Integration
from sglog.integrations.checkpoint_follower import CheckpointFollower
from sglog.loggers import BaseLogger

with needs_extra("transformers"):
    from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments
    from transformers.integrations import INTEGRATION_TO_CALLBACK, rewrite_logs
    from transformers.trainer_utils import PREFIX_CHECKPOINT_DIR

__all__ = ["TransformersCallback"]

_TRAINING_COUNTERS = ("train/epoch", "train/num_input_tokens_seen")  # repeated in an evaluation


class TransformersCallback(Integration, TrainerCallback):
    """A callback for `Trainer(callbacks=[...])` that logs metrics, configs and checkpoints.

    The tags are those of transformers' own loggers, such as `train/loss` and `eval/loss`. It never
    closes the run, so evaluation can follow training.

    Args:
        logger: The logger to write to.

    Raises:
        TypeError: If `logger` is not an sglog logger.
    """

    def __init__(self, logger: BaseLogger) -> None:
        super().__init__(logger)
        self._checkpoints: CheckpointFollower | None = None  # while training
        self._has_just_saved = False
        self._began = 0.0

    @multi_process_safe
    def on_train_begin(
        self,
        args: TrainingArguments,
        state: TrainerState,
        *_: Any,
        model: Any = None,
        **kwargs: Any,
    ) -> None:
        """Log the configs `training_args` and `model_config`, and begin to follow checkpoints."""
        self._checkpoints, self._began = CheckpointFollower(self.logger), time.time()
        if state.best_global_step:  # the Trainer looks for it again at its next save
            self._checkpoints.restore_best(_checkpoint_folder(args, state.best_global_step))
        self.logger.add_config("training_args", args.to_dict())  # this hides its tokens
        if hasattr(getattr(model, "config", None), "to_dict"):
            self.logger.add_config("model_config", model.config.to_dict())

    @multi_process_safe
    def on_log(
        self,
        args: TrainingArguments,
        state: TrainerState,
        control: TrainerControl,
        logs: Mapping[str, object] | None = None,
        **kwargs: Any,
    ) -> None:
        """Log the metrics of training or of an evaluation."""
        self._log(logs or {}, state.global_step)

    @multi_process_safe
    def on_predict(
        self,
        args: TrainingArguments,
        state: TrainerState,
        control: TrainerControl,
        metrics: Mapping[str, object],
        **kwargs: Any,
    ) -> None:
        """Log the metrics of `trainer.predict`."""
        self._log(metrics, state.global_step)

    def _log(self, logs: Mapping[str, object], step: int) -> None:
        evaluation = EvaluationSteps(self) if self._checkpoints is None else None
        for tag, value in rewrite_logs(logs).items():
            try:
                if evaluation is None:
                    self.logger.log({tag: value}, step)
                elif tag not in _TRAINING_COUNTERS:
                    self.logger.log({tag: value}, evaluation.beside_curve(tag, step))
            except (TypeError, ValueError) as error:  # compute_metrics may return anything
                self.warn_once(tag, f"{error}. It is left out.")

    @multi_process_safe
    def on_save(self, args: TrainingArguments, state: TrainerState, *_: Any, **kwargs: Any) -> None:
        """Add the checkpoint that was just saved to the run."""
        if self._checkpoints is not None:
            self._checkpoints.add(
                _checkpoint_folder(args, state.global_step),
                SAVER,
                rotates=bool(args.save_total_limit),
                best=state.best_model_checkpoint,
            )
            self._checkpoints.catch_up()
            self._has_just_saved = True

    @multi_process_safe
    def on_step_end(self, *_: Any, **kwargs: Any) -> None:
        """Look at a checkpoint again a step later: at `on_save`, other ranks can still write."""
        if self._has_just_saved and self._checkpoints is not None:
            self._has_just_saved = False
            self._checkpoints.catch_up()

    @multi_process_safe
    def on_epoch_end(self, *_: Any, **kwargs: Any) -> None:
        """Start an upload."""
        self.logger.upload()

    @multi_process_safe
    def on_train_end(self, args: TrainingArguments, *_: Any, **kwargs: Any) -> None:
        """Add the checkpoints for which no `on_save` came, and start an upload."""
        checkpoints, self._checkpoints = self._checkpoints, None
        if checkpoints is not None:
            add_unannounced(checkpoints, args.output_dir, self._began, bool(args.save_total_limit))
            checkpoints.catch_up()
        self.logger.upload()


class _NamedCallback(TransformersCallback):
    """What `report_to="sglog"` stands for.

    It gets its logger only when there is something to log, because only then is it known whether
    the Trainer has resumed from a checkpoint. The other events all follow `on_train_begin`.
    """

    def __init__(self) -> None:
        self._config = config_from_environment()  # now, so that a bad file fails early
        self._training_run: NamedRun | None = None

    def on_train_begin(self, args: Any, state: Any, *others: Any, **kwargs: Any) -> None:
        if self._training_run is not None:  # its training ended with an exception
            self._training_run.is_training = False
        self._training_run = run_for(self._config, args, state, to_train=True)
        super().__init__(self._training_run.logger)
        super().on_train_begin(args, state, *others, **kwargs)

    def on_log(self, args: Any, state: Any, *others: Any, **kwargs: Any) -> None:
        self._attach_to_evaluate(args, state)
        super().on_log(args, state, *others, **kwargs)

    def on_predict(self, args: Any, state: Any, *others: Any, **kwargs: Any) -> None:
        self._attach_to_evaluate(args, state)
        super().on_predict(args, state, *others, **kwargs)

    def on_train_end(self, args: Any, state: Any, *others: Any, **kwargs: Any) -> None:
        super().on_train_end(args, state, *others, **kwargs)
        if self._training_run is not None:
            self._training_run.is_training, self._training_run = False, None

    def _attach_to_evaluate(self, args: TrainingArguments, state: TrainerState) -> None:
        if self._training_run is None:
            super().__init__(run_for(self._config, args, state, to_train=False).logger)


INTEGRATION_TO_CALLBACK[NAME] = _NamedCallback


def _checkpoint_folder(args: TrainingArguments, step: int) -> str:
    return os.path.join(args.output_dir, f"{PREFIX_CHECKPOINT_DIR}-{step}")
