"""Which run a Trainer with `report_to="sglog"` logs to.

A program can make several Trainers, as one to train and one to evaluate, or one for each trial of a
search. Those with one name share a run until training starts over, which begins a new one. A run
closes when it is not training and another is logged to, or else with the process.
"""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

from sglog.loggers import BaseLogger, create_logger

if TYPE_CHECKING:
    from transformers import TrainerState, TrainingArguments


@dataclasses.dataclass
class NamedRun:
    """A run that this process has opened for a Trainer."""

    logger: BaseLogger
    config: Mapping[str, Any]
    has_trained: bool = False
    is_training: bool = False
    is_open: bool = True

    def close(self) -> None:
        self.is_open = False
        self.logger.close()


_runs: dict[str, NamedRun] = {}  # by the absolute path of the default folder for their name


def run_for(
    config: Mapping[str, Any], args: TrainingArguments, state: TrainerState, to_train: bool
) -> NamedRun:
    """Return the open run of this Trainer, which is about to train or else to evaluate."""
    name = _run_name(config, args, state)
    key = os.path.abspath(Path("runs", name))
    for other_key, other in _runs.items():
        if other_key != key and other.is_open and not other.is_training:
            other.close()

    is_resuming = state.global_step > 0 or (not to_train and bool(args.resume_from_checkpoint))
    run = _runs.get(key)
    if run and to_train and not is_resuming and (run.has_trained or run.config != config):
        _runs.pop(key).close()
        run = None
    if run is None or not run.is_open:
        options: dict[str, Any] = {"resumed": True} if is_resuming or run else {}
        if key == os.path.abspath(args.output_dir) and not config.get("checkpoints_dir_path"):
            options["checkpoints_dir_path"] = Path(key, "sglog")  # both write a config.json
        logger = create_logger(config, experiment_name=name, **options)
        run = _runs[key] = NamedRun(logger, config, has_trained=bool(run and run.has_trained))
    if to_train:
        run.has_trained = run.is_training = True
    return run


def _run_name(config: Mapping[str, Any], args: TrainingArguments, state: TrainerState) -> str:
    name = args.run_name or config.get("experiment_name") or Path(args.output_dir).resolve().name
    path = PurePath(str(name), state.trial_name or "")  # `run_name` is often a path
    return "/".join(part for part in path.parts if part not in (path.anchor, ".."))
