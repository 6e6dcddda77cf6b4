"""Saving checkpoints atomically, on the caller's thread or behind it."""

from __future__ import annotations

import contextlib
import os
import threading
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sglog._util import LoggerError, atomic, describe_error
from sglog.checkpoints import fingerprint
from sglog.format import layout
from sglog.values import Encoded

if TYPE_CHECKING:
    from sglog.checkpoints.snapshot import Snapshots

# Each held version keeps a replaced checkpoint on the disk, so an outage must not add up.
_MAX_HELD_VERSIONS = 8


def save(folder: Path, name: str, state: Any, hold_version: bool, **meta: Any) -> Encoded:
    """Write `state` to `name`. If this fails, the file that was there stays whole."""
    path = folder / name
    _write(path, state)
    meta.update(fingerprint.describe(path))
    if hold_version:
        version = f"{layout.VERSIONS}/{uuid.uuid4().hex}"
        with contextlib.suppress(OSError):  # no hard links here: the file itself has to do
            (folder / layout.VERSIONS).mkdir(parents=True, exist_ok=True)
            if len(os.listdir(folder / layout.VERSIONS)) < _MAX_HELD_VERSIONS:
                os.link(path, folder / version)
                meta["version"] = version
    return Encoded("checkpoint", path=name, meta=meta)


def _write(path: Path, state: Any) -> None:
    import torch

    from sglog.checkpoints.shards import CHECKING_PICKLE
    from sglog.checkpoints.snapshot import portable

    with atomic.replacing(path) as file:
        try:
            torch.save(portable(state), file, pickle_module=CHECKING_PICKLE)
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

    def start(self, path: Path, state: Any, store: Callable[[Any], None]) -> None:
        """Snapshot `state` now, and pass the snapshot to `store` on another thread."""
        from sglog.checkpoints.snapshot import Snapshots

        self.wait()
        self._snapshots = self._snapshots or Snapshots()
        try:
            arguments = (path, self._snapshots.take(state), store)
        except (AssertionError, RuntimeError, TypeError):  # not all that pickles can be copied
            return store(state)
        thread = threading.Thread(None, self._save, "sglog-checkpoint", arguments, daemon=True)
        thread.start()
        self._thread = thread

    def _save(self, path: Path, snapshot: Any, store: Callable[[Any], None]) -> None:
        try:
            store(snapshot)
        except Exception as error:
            self._failure = LoggerError(
                f"the background save of {path} failed: {describe_error(error)}"
            )
            self._failure.__cause__ = error

    def wait(self) -> None:
        if self._thread is not None:
            self._thread.join()

    def take_failure(self) -> LoggerError | None:
        failure, self._failure = self._failure, None
        return failure
