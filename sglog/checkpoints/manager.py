"""`add_checkpoint` on the main rank: naming, saving and recording a checkpoint."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from sglog._util import LoggerError
from sglog.checkpoints import saving, sharded
from sglog.checkpoints.background import BackgroundSaver
from sglog.checkpoints.retention import Retention
from sglog.format import Index, layout
from sglog.values import Call, Encoded

_MEDIA_TIMEOUT_SECONDS = 1.0  # a save does not wait longer for earlier media to be encoded


class _Writer(Protocol):
    """The part of the writer thread that a save needs."""

    def submit(self, call: Call) -> None: ...

    def flush(self, durable: bool = ..., media_timeout: float = ...) -> None: ...


@dataclass(frozen=True)
class SaveRequest:
    """A call of `add_checkpoint`, checked, without its state."""

    name: str | None
    """The name in the run folder, or None for one that is named by its step."""
    axis: str | None
    step: int | None
    blocking: bool


@dataclass(frozen=True)
class PendingSave:
    """A save that has its name and is yet to be written."""

    name: str
    axis: str | None
    step: int | None
    blocking: bool
    meta: dict[str, object]
    """What its record says besides the description of its files."""


class CheckpointManager:
    """Saves one checkpoint at a time, on the caller's thread or from a snapshot behind it.

    The record of a save makes the writer apply retention, and wakes the uploader and the mirrors.
    """

    def __init__(
        self,
        folder: Path,
        index: Index | None,
        writer: _Writer,
        retention: Retention,
        hold_versions: bool,
    ) -> None:
        """With `hold_versions`, each save stays readable for a backend after it is replaced.

        `index` is None in a process that does not hold the run. Every save blocks there, because
        a child process can end without waiting for its threads.
        """
        self._folder, self._index, self._writer = folder, index, writer
        self._retention, self._hold_versions = retention, hold_versions
        self.lock = threading.RLock()
        """Held from `prepare` until the save is written, or is on its thread."""
        self.background = BackgroundSaver()
        for name in sharded.local_names(folder) if index is not None else ():
            sharded.tidy(folder, name)

    def save(
        self, name: str | None, state: object, axis: str | None, step: int | None, blocking: bool
    ) -> None:
        """Save `state` as the file `name`, or under its step if that is None.

        Raises this save's error if it blocks, and the error of the last one that did not.
        """
        with self.lock:
            request = SaveRequest(name, axis, step, blocking)
            pending = self.prepare(request, layout.numbered_checkpoint_name)
            # Taken now, but raised last: an earlier failure must not cost this checkpoint too.
            earlier_failure = self.take_failure()
            try:
                self._save_file(pending, state)
            finally:
                if earlier_failure:
                    raise earlier_failure

    def _save_file(self, pending: PendingSave, state: object) -> None:
        at = time.time()  # of the state, however far training has gone when it is written

        def write(state: object) -> None:
            folder, hold = self._folder, self._hold_versions
            self.record(pending, lambda: saving.save(folder, pending.name, state, hold), at)

        if pending.blocking:
            return write(state)
        try:
            snapshot = self.background.snapshot(state)
        except (AssertionError, RuntimeError, TypeError):  # not all that pickles can be copied
            return write(state)
        self.background.start(self._folder / pending.name, lambda: write(snapshot))

    def prepare(self, request: SaveRequest, name_of_step: Callable[[int], str]) -> PendingSave:
        """Wait for the last save, and give the next its name and the score for retention."""
        self.wait()
        index, name, step = self._index, request.name, request.step
        blocking = request.blocking or index is None
        meta: dict[str, object] = {"numbered": name is None}
        if index is not None and self._retention.best_metric and not blocking:
            # Now, because the metric will have moved on.
            self._writer.flush(durable=False, media_timeout=0)
            meta.update(self._retention.score(index.scalars))
        if name is None:
            step = self._last_numbered_step() + 1 if step is None else step
            name = name_of_step(step)
        return PendingSave(name, request.axis, step, blocking, meta)

    def _last_numbered_step(self) -> int:
        if self._index is None:
            return layout.highest_checkpoint_step(os.listdir(self._folder))
        return self._index.numbered_step

    def recorded_ns(self, name: str) -> int:
        """Return when the records last saw `name` saved, perhaps on another machine, or 0."""
        meta = self._index.checkpoints.get(name) if self._index is not None else None
        return int(meta["mtime_ns"]) if meta else 0

    def record(self, pending: PendingSave, write: Callable[[], Encoded], at: float) -> None:
        """Call `write`, which puts the checkpoint in its place, and record it at that time."""
        # A checkpoint is never ahead of the records, except those of slow media.
        self._writer.flush(media_timeout=_MEDIA_TIMEOUT_SECONDS)
        saved = write()
        saved.meta = {**pending.meta, **saved.meta}
        values = [(pending.name, saved)]
        self._writer.submit(Call(values, pending.axis, pending.step, at))
        self._writer.flush(media_timeout=0)

    def wait(self, is_aborting: bool = False) -> None:
        """Return when no save is running in the background.

        With `is_aborting`, a sharded save soon gives up on ranks that show no sign of life.
        """
        self.background.is_aborting = is_aborting
        self.background.wait()

    def take_failure(self) -> LoggerError | None:
        """Return the error of a background save, once."""
        return self.background.take_failure()
