"""Saving checkpoints atomically, on the caller's thread or behind it."""

from __future__ import annotations

import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sglog.errors import LoggerError
from sglog.run import atomic
from sglog.trouble import reason

if TYPE_CHECKING:
    from sglog.run.snapshot import Snapshots


def save(path: Path, state: Any) -> None:
    """Write `state` to `path`. If this fails, the file that was there stays whole."""
    import torch

    from sglog.run.snapshot import portable

    with atomic.replacing(path) as file:
        try:
            torch.save(portable(state), file)
        except RuntimeError as error:
            # torch reports a full disk as "unexpected pos" while it closes the archive.
            if isinstance(error.__context__, OSError):
                raise error.__context__ from None
            raise


class BackgroundSaver:
    """One save at a time, so that one snapshot exists at a time."""

    def __init__(self) -> None:
        self._snapshots: Snapshots | None = None
        self._thread: threading.Thread | None = None
        self._failure: LoggerError | None = None

    def start(self, path: Path, state: Any, on_saved: Callable[[], None]) -> None:
        from sglog.run.snapshot import Snapshots

        self.wait()
        self._snapshots = self._snapshots or Snapshots()
        arguments = (path, self._snapshots.take(state), on_saved)
        thread = threading.Thread(None, self._save, "sglog-checkpoint", arguments, daemon=True)
        thread.start()
        self._thread = thread

    def _save(self, path: Path, snapshot: Any, on_saved: Callable[[], None]) -> None:
        try:
            save(path, snapshot)
            on_saved()
        except Exception as error:
            self._failure = LoggerError(f"the background save of {path} failed: {reason(error)}")
            self._failure.__cause__ = error

    def wait(self) -> None:
        if self._thread is not None:
            self._thread.join()

    def raise_failure(self) -> None:
        if self._failure is not None:
            failure, self._failure = self._failure, None
            raise failure
