"""`add_checkpoint` in the process that holds the run: naming, saving and recording a checkpoint."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from sglog._util import LoggerError, describe_error
from sglog.checkpoints import saving
from sglog.checkpoints.retention import Retention
from sglog.format import Index, layout
from sglog.values import Call


class _Writer(Protocol):
    """The part of the writer thread that a save needs."""

    def submit(self, call: Call) -> None: ...

    def flush(self, durable: bool = ...) -> None: ...


class CheckpointManager:
    """Saves one checkpoint at a time, on the caller's thread or from a snapshot behind it.

    The record of a save makes the writer apply retention, and wakes the uploader and the mirrors.
    """

    def __init__(
        self, folder: Path, index: Index, writer: _Writer, retention: Retention, hold_versions: bool
    ) -> None:
        """With `hold_versions`, each save stays readable for a backend after it is replaced."""
        self._folder, self._index, self._writer = folder, index, writer
        self._retention, self._hold_versions = retention, hold_versions
        self._lock = threading.RLock()
        self._take_snapshot: Callable[[object], object] | None = None
        self._thread: threading.Thread | None = None
        self._failure: LoggerError | None = None

    def save(
        self, name: str | None, state: object, axis: str | None, step: int | None, blocking: bool
    ) -> None:
        """Save `state` as `name`, or under its step if that is None.

        Raises this save's error if it blocks, and the error of the last one that did not.
        """
        with self._lock:
            self.wait()
            meta: dict[str, object] = {"numbered": name is None}
            if self._retention.best_metric and not blocking:  # the metric will have moved on
                self._writer.flush(durable=False)
                meta.update(self._retention.score(self._index.scalars))
            if name is None:
                step = self._index.numbered_step + 1 if step is None else step
            file_name = name or layout.numbered_checkpoint_name(step or 0)

            def write(state: object) -> None:
                self._writer.flush()  # a checkpoint is never ahead of the records
                saved = saving.save(self._folder, file_name, state, self._hold_versions, **meta)
                self._writer.submit(Call([(file_name, saved)], axis, step, time.time()))
                self._writer.flush()

            # Taken now, but raised last: an earlier failure must not cost this checkpoint too.
            earlier_failure = self.take_failure()
            try:
                if blocking:
                    write(state)
                else:
                    self._write_in_background(self._folder / file_name, state, write)
            finally:
                if earlier_failure:
                    raise earlier_failure

    def _write_in_background(
        self, path: Path, state: object, write: Callable[[object], None]
    ) -> None:
        from sglog.checkpoints.snapshot import Snapshots

        self._take_snapshot = self._take_snapshot or Snapshots().take
        try:
            snapshot = self._take_snapshot(state)
        except (AssertionError, RuntimeError, TypeError):  # not all that pickles can be copied
            return write(state)

        def write_snapshot() -> None:
            try:
                write(snapshot)
            except Exception as error:
                message = f"the background save of {path} failed: {describe_error(error)}"
                self._failure = LoggerError(message)
                self._failure.__cause__ = error

        thread = threading.Thread(target=write_snapshot, name="sglog-checkpoint", daemon=True)
        thread.start()
        self._thread = thread

    def wait(self) -> None:
        """Return when no save is running in the background."""
        if self._thread is not None:
            self._thread.join()

    def take_failure(self) -> LoggerError | None:
        """Return the error of a background save, once."""
        failure, self._failure = self._failure, None
        return failure
