"""sglog as a callback of the Trainer of transformers."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from typing import Any

from sglog._util import ErrorReporter
from sglog.distributed import RankGated, multi_process_safe
from sglog.integrations._evaluation import Evaluation
from sglog.integrations._extras import needs_extra
from sglog.integrations.checkpoint_follower import TRANSFORMERS, CheckpointFollower
from sglog.loggers import BaseLogger, to_logger

with needs_extra("transformers"):
    from transformers import TrainerCallback, TrainerState, TrainingArguments
    from transformers.integrations import rewrite_logs
    from transformers.trainer_utils import PREFIX_CHECKPOINT_DIR

__all__ = ["TransformersCallback"]

_TRAINING_COUNTERS = ("train/epoch", "train/num_input_tokens_seen")  # repeated in an evaluation


class TransformersCallback(RankGated, TrainerCallback):
    """Pass it in `Trainer(callbacks=[...])`. It never closes the run, so evaluation can follow."""

    def __init__(self, logger: BaseLogger) -> None:
        self.logger = to_logger(logger)
        self._gate = logger._gate
        self._trouble = ErrorReporter()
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
        self._checkpoints, self._began = CheckpointFollower(self.logger), time.time()
        if state.best_global_step:  # the Trainer looks for it again at its next save
            self._checkpoints.bring_back_best(_folder(args, state.best_global_step))
        self.logger.add_config("training_args", args.to_dict())  # this hides its tokens
        if hasattr(getattr(model, "config", None), "to_dict"):
            self.logger.add_config("model_config", model.config.to_dict())

    @multi_process_safe
    def on_log(
        self, args: Any, state: TrainerState, control: Any, logs: Any = None, **kwargs: Any
    ) -> None:
        self._log(logs or {}, state.global_step)

    @multi_process_safe
    def on_predict(
        self, args: Any, state: TrainerState, control: Any, metrics: Any, **kwargs: Any
    ) -> None:
        self._log(metrics, state.global_step)

    def _log(self, logs: Mapping[str, Any], step: int) -> None:
        evaluation = Evaluation(self.logger) if self._checkpoints is None else None
        for tag, value in rewrite_logs(logs).items():
            try:
                if evaluation is None:
                    self.logger.log({tag: value}, step)
                elif tag not in _TRAINING_COUNTERS:
                    self.logger.log({tag: value}, evaluation.beside(tag, step))
            except (TypeError, ValueError) as error:  # compute_metrics may return anything
                self._trouble.warn(tag, f"{error}. It is left out.")

    @multi_process_safe
    def on_save(self, args: TrainingArguments, state: TrainerState, *_: Any, **kwargs: Any) -> None:
        if self._checkpoints is not None:
            self._checkpoints.add(
                _folder(args, state.global_step),
                TRANSFORMERS,
                rotates=bool(args.save_total_limit),
                best=state.best_model_checkpoint,
            )
            self._checkpoints.catch_up()
            self._has_just_saved = True

    @multi_process_safe
    def on_step_end(self, *_: Any, **kwargs: Any) -> None:
        # At on_save, other ranks can still be writing their files. A step later they are not.
        if self._has_just_saved and self._checkpoints is not None:
            self._has_just_saved = False
            self._checkpoints.catch_up()

    @multi_process_safe
    def on_epoch_end(self, *_: Any, **kwargs: Any) -> None:
        self.logger.upload()

    @multi_process_safe
    def on_train_end(self, args: TrainingArguments, *_: Any, **kwargs: Any) -> None:
        checkpoints, self._checkpoints = self._checkpoints, None
        if checkpoints is not None:
            checkpoints.add_unannounced(args.output_dir, self._began, bool(args.save_total_limit))
            checkpoints.catch_up()
        self.logger.upload()


def _folder(args: TrainingArguments, step: int) -> str:
    return os.path.join(args.output_dir, f"{PREFIX_CHECKPOINT_DIR}-{step}")
