"""Finding the checkpoint that a trainer should go on from, the same one on every rank."""

from __future__ import annotations

import contextlib
import time
from pathlib import Path

from sglog._util import LoggerError, MissingFileError, log, read_json, safe_join, write_json
from sglog.checkpoints import trainer_checkpoints
from sglog.format import FolderBusyError, FolderLock, is_locked, layout
from sglog.integrations.checkpoint_follower import TRANSFORMERS, CheckpointFollower
from sglog.loggers import BaseLogger, to_logger

_ANSWER = f"{layout.PRIVATE}/latest"
_NOTICE_SECONDS = 30.0
_PATIENCE_SECONDS = 1800.0  # as long as a process group waits


def latest_checkpoint(logger: BaseLogger) -> str | None:
    """The path of the last whole checkpoint that the trainer saved in this run, fetched if need be.

    None if there is none. Call it on every rank: the others wait for the main rank's answer.
    """
    folder = Path(to_logger(logger).local_dir())
    if not logger.resumed:
        return None
    if logger._on_main_rank():
        name = _fetch_latest(logger, folder)
        _answer(logger, folder, name)
    else:
        name = _wait_for_answer(folder)
    return None if name is None else str(safe_join(folder, name))


def _fetch_latest(logger: BaseLogger, folder: Path) -> str | None:
    if not (folder / layout.CATALOGUE).exists():
        with contextlib.suppress(MissingFileError):
            logger.download_remote_ckpt(layout.CATALOGUE)
    _add_unannounced(logger, folder)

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


def _add_unannounced(logger: BaseLogger, folder: Path) -> None:
    """A kill can come between a save of transformers and its callback."""
    name, newest = next(iter(trainer_checkpoints.read(folder).items()), ("", None))
    if newest is not None and newest.saver == TRANSFORMERS:
        output_dir = Path(newest.source or folder / name).parent
        checkpoints = CheckpointFollower(logger)
        checkpoints.add_unannounced(output_dir, newest.time, newest.rotates)
        checkpoints.catch_up()


def _answer(logger: BaseLogger, folder: Path, name: str | None) -> None:
    """The lock tells this launch's answer from one that a killed launch left behind."""
    write_json(folder / _ANSWER / "answer.json", {"name": name})
    with contextlib.suppress(FolderBusyError):  # it was asked before
        logger._session().before_close(FolderLock(folder / _ANSWER).release)


def _wait_for_answer(folder: Path) -> str | None:
    began, has_said_so = time.monotonic(), False
    while (waited := time.monotonic() - began) < _PATIENCE_SECONDS:
        if is_locked(folder / _ANSWER) is not False:
            name: str | None = read_json(folder / _ANSWER / "answer.json").get("name")
            return name
        if waited > _NOTICE_SECONDS and not has_said_so:
            has_said_so = True
            log.warning("sglog: waiting for the main rank's latest_checkpoint in %s", folder)
        time.sleep(0.1)
    raise LoggerError(
        f"the main rank has not answered in {folder}. Every rank must call latest_checkpoint, "
        "and all must share that folder."
    )
