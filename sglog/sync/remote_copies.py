"""The places that a checkpoint can be downloaded from, behind one interface."""

from __future__ import annotations

from pathlib import Path
from typing import Protocol

from sglog._util import (
    atomic,
)
from sglog.backends import Backend
from sglog.storage import OnBytes, ignore_bytes
from sglog.sync.uploader import Uploader


class RemoteCopy(Protocol):
    """A place that may have a copy of the run's files."""

    name: str
    knows_save_times: bool
    """If not, it cannot tell whether its copy of a single file is newer than the local one."""
    is_thread_safe: bool
    """Whether several files may be fetched at once."""
    is_followed: bool
    """Whether a follower fills it from this folder, so that it holds nothing unrecorded."""

    def fetch(
        self, name: str, target: Path, after_ns: int | None = None, on_bytes: OnBytes = ignore_bytes
    ) -> bool:
        """Write a file to `target`. Returns False if there is none, or none saved after then."""

    def on_fetched(self, names: list[str]) -> None:
        """Learn that these files of the run folder have just come from here."""


class StoreCopy:
    """The run's copy in remote storage."""

    knows_save_times = is_thread_safe = True
    is_followed = False

    def __init__(self, uploader: Uploader) -> None:
        self.name, self._uploader = uploader.name, uploader

    def fetch(
        self, name: str, target: Path, after_ns: int | None = None, on_bytes: OnBytes = ignore_bytes
    ) -> bool:
        if not self._uploader.holds_this_run():
            return False
        store, saved_ns = self._uploader.store, None
        if after_ns is not None and (saved_ns := store.saved_ns(name) or 0) <= after_ns:
            return False
        try:
            store.download(name, target, on_bytes=on_bytes)
        except FileNotFoundError:
            return False
        if saved_ns:
            atomic.set_mtime(target, saved_ns)
        return True

    def on_fetched(self, names: list[str]) -> None:
        self._uploader.mark_stored(names)


class BackendCopy:
    """The files that a backend such as W&B was sent."""

    knows_save_times = is_thread_safe = False

    def __init__(self, name: str, backend: Backend, is_followed: bool) -> None:
        self.name, self._backend, self.is_followed = name, backend, is_followed

    def fetch(
        self, name: str, target: Path, after_ns: int | None = None, on_bytes: OnBytes = ignore_bytes
    ) -> bool:
        if is_found := self._backend.download(name, target):
            on_bytes(target.stat().st_size)
        return is_found

    def on_fetched(self, names: list[str]) -> None:
        """A mirror sends by records, not by which files have changed, so it need not know."""
