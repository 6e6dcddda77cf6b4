"""The thread of a save with `blocking=False`, and the error that it leaves for a later call."""

from __future__ import annotations

import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sglog._util import LoggerError, describe_error

if TYPE_CHECKING:
    from sglog.checkpoints.snapshot import Snapshots


class BackgroundSaver:
    """Runs one save at a time behind the training loop, from a snapshot in reused buffers."""

    def __init__(self) -> None:
        self.is_aborting = False
        """Whether the job is ending abnormally, so that other ranks may well be dead."""
        self._snapshots: Snapshots | None = None
        self._thread: threading.Thread | None = None
        self._failure: LoggerError | None = None

    def snapshot(self, state: object) -> Any:
        """Return a copy of `state` on the CPU. Call `wait` first: it overwrites the last copy."""
        from sglog.checkpoints.snapshot import Snapshots

        self._snapshots = self._snapshots or Snapshots()
        return self._snapshots.take(state)

    def start(self, path: Path, write: Callable[[], None], daemon: bool = True) -> None:
        """Call `write`, which saves `path`, on a new thread."""

        def run() -> None:
            try:
                write()
            except Exception as error:
                message = f"the background save of {path} failed: {describe_error(error)}"
                self._failure = LoggerError(message)
                self._failure.__cause__ = error

        thread = threading.Thread(target=run, name="sglog-checkpoint", daemon=daemon)
        thread.start()
        self._thread = thread

    def wait(self) -> None:
        """Return when no save is running."""
        if self._thread is not None:
            self._thread.join()

    def take_failure(self) -> LoggerError | None:
        """Return the error of a save that has failed, once."""
        failure, self._failure = self._failure, None
        return failure
