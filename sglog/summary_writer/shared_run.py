"""One run for all the writers on a folder, since torch lets any number of them share one.

Within a process they use one logger. Among processes, the first holds the run, and the others log
through its inbox, in secondary sessions. When the holder has left, one of them takes its place.
"""

from __future__ import annotations

import functools
import gc
import os
import shutil
import threading
import time
import weakref
from pathlib import Path

from sglog._util import describe_error, log, sync_command
from sglog.format import FolderBusyError, is_locked, layout, segments
from sglog.loggers import BaseLogger
from sglog.session import Session, call_at_exit

_RECHECK_SECONDS = 1.0  # how often a secondary session asks whether the holder is still there
_POLL_SECONDS = 0.05
_IDLE_RUNS = 4  # stay open without a writer, for scripts that make a new one for each call
_USUAL_SETTINGS: tuple[object, ...] = (None, ("tensorboard", {}))

_runs: dict[Path, SharedRun] = {}


@functools.cache
def _lock(pid: int) -> threading.RLock:
    """Return this process's lock on `_runs` and their parts. A fork could inherit a held one."""
    return threading.RLock()


class SharedRun:
    """The logger of one folder, and the writers of this process that use it."""

    def __init__(self, logger: BaseLogger, settings: object) -> None:
        self._logger, self._ref, self._settings = logger, logger._session_ref, settings
        self._folder = self._ref.folder.resolve()
        self._users: weakref.WeakSet[object] = weakref.WeakSet()
        self._session: Session | None = None
        self._pid: int | None = None  # of the process whose session that is
        self._is_secondary = False
        self._recheck_at = 0.0
        self.is_closed = False
        """Whether the run has ended. A writer that still has it must `join` anew."""

    @classmethod
    def join(cls, user: object, logger: BaseLogger, settings: object) -> SharedRun:
        """Return the run in the logger's folder. `logger` is used only if there is none yet.

        Raises ValueError if another writer uses that run, and `settings` ask for a different one.
        """
        folder = Path(logger.local_dir()).resolve()
        with _lock(os.getpid()):
            if (run := _runs.get(folder)) and run._is_deleted():
                run._discard()
            elif run and settings not in (*_USUAL_SETTINGS, run._settings):
                gc.collect()
                if run._users:
                    raise ValueError(
                        f"another SummaryWriter has {folder} open with a different logger or "
                        "options. Close it first, or leave them out here to share its run"
                    )
                run._close()
            run = _runs.setdefault(folder, cls(logger, settings))
            run._users.add(user)
            for idle in [other for other in _runs.values() if not other._users][:-_IDLE_RUNS]:
                idle._close()  # or a sweep that closes no writer would run out of threads
        return run

    def _is_deleted(self) -> bool:
        primary = self._ref.primary()
        is_held = primary is not None and primary.is_open
        return is_held and not (self._folder / layout.MANIFEST).exists()

    def _discard(self) -> None:
        """End a run whose folder the script has deleted in order to start afresh."""
        self._folder.mkdir(parents=True, exist_ok=True)
        self._close()
        if not segments(self._folder):  # else its last calls have brought the run back
            (self._folder / layout.MANIFEST).unlink(missing_ok=True)
            shutil.rmtree(self._folder / layout.PRIVATE, ignore_errors=True)

    def logger(self) -> BaseLogger:
        """Return the logger, with its run open in this process or in another."""
        if self._pid != os.getpid() or (self._is_secondary and time.monotonic() > self._recheck_at):
            with _lock(os.getpid()):
                self._attach()
        return self._logger

    def _attach(self) -> None:
        """Hold the run if it is free, and else join its holder in a secondary session."""
        is_first = self._pid != os.getpid()
        self._recheck_at = time.monotonic() + _RECHECK_SECONDS
        if not is_first and (not self._is_secondary or is_locked(self._folder)):
            return
        deadline = time.monotonic() + self._ref.options["close_timeout"]
        while True:
            try:
                self._session = self._ref.hold_or_join()
                break
            except FolderBusyError:  # its holder has yet to say which run this is
                if time.monotonic() > deadline:
                    raise
                time.sleep(_POLL_SECONDS)
        self._pid, self._is_secondary = os.getpid(), self._session is not self._ref.primary()
        if is_first and self._is_secondary:
            call_at_exit(self._close_at_exit)

    def flush(self) -> None:
        """Return when TensorBoard can read what this process holds. The disk is not synced."""
        if self._session is not None and self._pid == os.getpid() and not self.is_closed:
            self._session.flush(durable=False)

    def leave(self, user: object) -> None:
        """Close the run if `user` is its last writer in this process, and else flush it."""
        with _lock(os.getpid()):
            self._users.discard(user)
            if not self.is_closed:
                (self.flush if self._users else self._close)()

    def _close(self) -> None:
        self.is_closed = True
        if _runs.get(self._folder) is self:
            del _runs[self._folder]
        if self._pid == os.getpid():
            self._hand_over()
            self._logger.close()

    def _hand_over(self) -> None:
        """Wait until the run's holder has recorded this process's calls, or has left them to it."""
        session, deadline = self._session, time.monotonic() + self._ref.options["close_timeout"]
        while self._is_secondary and session is not None and not session.is_recorded():
            if time.monotonic() > deadline:
                self._warn_of_rest("the process that holds the run did not take them")
                break
            time.sleep(_POLL_SECONDS)
            self._attach()
        self._is_secondary = False

    def _close_at_exit(self) -> None:
        if self._is_secondary and self._pid == os.getpid():
            try:
                self._close()
            except Exception as error:  # there is nobody left to catch it
                self._warn_of_rest(describe_error(error))

    def _warn_of_rest(self, cause: str) -> None:
        message = (
            "sglog: the last values of process %d are not shown yet (%s). They are kept, and join "
            "the run when it is next opened, or with: %s"
        )
        log.warning(message, os.getpid(), cause, sync_command(self._folder))
