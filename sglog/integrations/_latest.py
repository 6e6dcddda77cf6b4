"""Finding the checkpoint that a trainer should go on from, the same one on every rank."""

from __future__ import annotations

import contextlib
import time
from pathlib import Path

from sglog._util import LoggerError, MissingFileError, load_json, log, safe_join, write_json
from sglog.checkpoints import trainer_checkpoints
from sglog.format import FolderBusyError, FolderLock, is_locked, layout
from sglog.integrations._transformers_checkpoints import SAVER, add_unannounced
from sglog.integrations.base import Integration
from sglog.integrations.checkpoint_follower import CheckpointFollower
from sglog.loggers import BaseLogger

_ANSWER = f"{layout.PRIVATE}/latest"
_NOTICE_SECONDS = 30.0
_TIMEOUT_SECONDS = 1800.0  # as long as a process group waits


def latest_checkpoint(logger: BaseLogger) -> str | None:
    """Find the last whole checkpoint that a trainer saved in this run, and fetch it if need be.

    The trainer's best checkpoint is fetched too. Call it on every rank: the others wait up to 30
    minutes for the main rank's answer in the run folder. It needs no process group.

    Args:
        logger: The run's logger, made with `resumed=True`.

    Returns:
        The absolute path of the file or folder. None if the logger is not resumed, or if the run
        has no checkpoint that training can go on from.

    Raises:
        LoggerError: If an outage hides all checkpoints, or the main rank does not answer.
        TypeError: If `logger` is not an sglog logger.
    """
    integration = Integration(logger)
    folder = Path(logger.local_dir())
    if not logger.resumed:
        return None
    if integration.is_main_rank():
        name = _fetch_latest(logger, folder)
        _publish_answer(integration, folder, name)
    else:
        name = _wait_for_answer(folder)
    return None if name is None else str(safe_join(folder, name))


def _fetch_latest(logger: BaseLogger, folder: Path) -> str | None:
    """Download the newest resumable checkpoint and the best ones, and return the former's name."""
    if not (folder / layout.CATALOGUE).exists():
        with contextlib.suppress(MissingFileError):
            logger.download_remote_ckpt(layout.CATALOGUE)
    _add_missed_saves(logger, folder)

    catalogue, latest = trainer_checkpoints.read(folder), None
    failures: list[Exception] = []
    for name, entry in catalogue.items():  # the newest first
        is_wanted = latest is None and entry.resumable
        if is_wanted or (entry.best and not entry.removed):  # the trainer will look for its best
            try:
                logger.download_remote_ckpt(name)
            except LoggerError as error:
                failures.append(error)
            except MissingFileError as error:
                if not entry.removed:  # a removed one is stored only until its successor arrives
                    failures.append(error)
            else:
                latest = name if is_wanted else latest
    for failure in failures:
        if latest is None and isinstance(failure, LoggerError):  # None would start training anew
            raise failure
    if failures:
        log.warning("sglog: %s. Going on from %s.", failures[0], latest or "no checkpoint")
    return latest


def _add_missed_saves(logger: BaseLogger, folder: Path) -> None:
    """Add what transformers saved just before a kill, which came before its callback."""
    name, newest = next(iter(trainer_checkpoints.read(folder).items()), ("", None))
    if newest is not None and newest.saver == SAVER:
        output_dir = Path(newest.source or folder / name).parent
        follower = CheckpointFollower(logger)
        add_unannounced(follower, output_dir, newest.time, newest.rotates)
        follower.catch_up()


def _publish_answer(integration: Integration, folder: Path, name: str | None) -> None:
    """Write the name for the other ranks, and hold a lock on it until the logger closes.

    The lock tells this launch's answer from one that a killed launch left behind.
    """
    write_json(folder / _ANSWER / "answer.json", {"name": name})
    with contextlib.suppress(FolderBusyError):  # it was asked before
        integration.before_close(FolderLock(folder / _ANSWER).release)


def _wait_for_answer(folder: Path) -> str | None:
    began, has_said_so = time.monotonic(), False
    while (waited := time.monotonic() - began) < _TIMEOUT_SECONDS:
        if is_locked(folder / _ANSWER) is not False:
            answer = load_json(folder / _ANSWER / "answer.json", dict[str, str | None])
            name = answer.get("name") if answer else None
            return name
        if waited > _NOTICE_SECONDS and not has_said_so:
            has_said_so = True
            log.warning("sglog: waiting for the main rank's latest_checkpoint in %s", folder)
        time.sleep(0.1)
    raise LoggerError(
        f"the main rank has not answered in {folder}. Every rank must call latest_checkpoint, "
        "and all must share that folder."
    )
