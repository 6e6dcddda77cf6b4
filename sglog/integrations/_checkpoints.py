"""Keeping the run in step with the checkpoints that a trainer writes and deletes by itself."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from sglog.errors import LoggerError, MissingFileError
from sglog.loggers.base import BaseLogger, to_logger
from sglog.run import folders, trainer_checkpoints
from sglog.run.index import Index
from sglog.trouble import Trouble, log, reason


@dataclass
class _Followed:
    rotates: bool
    name: str | None = None  # in the run folder; None until the trainer has written it
    state: str | None = None


class CheckpointFollower:
    """For the main rank only."""

    def __init__(self, logger: BaseLogger) -> None:
        self._logger = logger
        self._trouble = Trouble()
        self._followed: dict[Path, _Followed] = {}
        # One that was saved on another machine is absent here, but has not been rotated out.
        for name, item in dict(logger._session().index().trainer_checkpoints).items():
            source = Path(item["source"] or Path(logger.local_dir(), name))
            if not item["removed"] and source.exists():
                self._followed[source] = _Followed(item["rotates"], name, folders.state(source))

    def add(self, path: str | os.PathLike[str], rotates: bool) -> None:
        """Unless the trainer `rotates`, one that vanishes was deleted by hand, and stays stored."""
        source = Path(os.path.abspath(path))
        self._followed.setdefault(source, _Followed(rotates)).rotates = rotates
        self.catch_up()

    def catch_up(self) -> None:
        """Record what is new or changed, then what is gone. Asynchronous saves appear late."""
        is_changed = False
        for source in sorted(self._followed, key=lambda source: not source.exists()):
            try:
                is_changed |= self._adopt(source) if source.exists() else self._release(source)
            except OSError as error:
                self._trouble.warn("follow", f"{source} could not be added ({reason(error)}).")
        if is_changed:
            self._logger.upload()

    def _adopt(self, source: Path) -> bool:
        followed, state = self._followed[source], folders.state(source)
        if state == followed.state or folders.is_unfinished(source):
            return False
        folder, session = Path(self._logger.local_dir()), self._logger._session()
        known = dict(session.index().trainer_checkpoints)
        name = followed.name or trainer_checkpoints.name_for(folder, source, known)
        session.add(name, trainer_checkpoints.adopt(folder, name, source, followed.rotates))
        followed.name, followed.state = name, state
        return True

    def _release(self, source: Path) -> bool:
        followed = self._followed[source]
        if followed.name is None:
            return False
        del self._followed[source]
        if followed.rotates:
            removal = trainer_checkpoints.release(Path(self._logger.local_dir()), followed.name)
            self._logger._session().add(followed.name, removal)
        return followed.rotates


def latest_checkpoint(logger: BaseLogger) -> str | None:
    """The path of the last whole checkpoint that the trainer saved in this run, fetched if need be.

    None if there is none. Only the main rank fetches: the others look on the disk, so call it
    there afterwards.
    """
    folder = Path(to_logger(logger).local_dir())
    if not logger._on_main_rank():
        saved = Index.load(folder).trainer_checkpoints if folder.exists() else {}
        return next((str(folder / n) for n in reversed(saved) if (folder / n).exists()), None)
    failure = None
    for name in reversed(list(logger._session().index().trainer_checkpoints)):
        try:
            path = logger.download_remote_ckpt(name)
        except MissingFileError:
            continue
        except LoggerError as error:
            failure = failure or error
            continue
        if failure:
            log.warning("sglog: %s. Going on from %s.", failure, name)
        return path
    if failure:  # None would start the training anew
        raise failure
    return None
