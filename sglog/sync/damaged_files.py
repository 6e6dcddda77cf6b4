"""Local files that are held back from storage because they are damaged, and their repair."""

from __future__ import annotations

import time
from collections.abc import Callable

from sglog._util import ErrorReporter, atomic, log
from sglog.format import move_into, new_previous_folder
from sglog.storage import FileChangedError, OnBytes, Version
from sglog.sync.local_run import LocalRun
from sglog.sync.stored_run import StoredRun

_SETTLE_SECONDS = 2.0  # for a save that is under way to end, and for its record to follow
_FOLLOWER_SETTLE_SECONDS = 10.0  # and for that to be seen from another machine


class DamagedFiles:
    """The damaged files that an uploader has met."""

    def __init__(self, stored: StoredRun, local: LocalRun, is_closing: Callable[[], bool]) -> None:
        self._stored, self._folder, self._is_closing = stored, local.folder, is_closing
        self._reporter: ErrorReporter = local.reporter
        self._is_read_only = local.is_read_only
        self._held_back: dict[str, tuple[Version, str]] = {}
        self._doubted_since: dict[str, tuple[Version, float]] = {}

    def let_settle(self, name: str, version: Version) -> None:
        """Raise FileChangedError until a doubtful file has been left alone for a while.

        A file that the user is saving in place looks just like a damaged one.
        """
        now = time.monotonic()
        if self._doubted_since.get(name, (None, now))[0] != version:
            self._doubted_since[name] = version, now
        settle = _FOLLOWER_SETTLE_SECONDS if self._is_read_only else _SETTLE_SECONDS
        if now - self._doubted_since[name][1] < settle and not self._is_closing():
            raise FileChangedError(f"{name} may be being saved")

    def hold_back(self, name: str, version: Version, damage: str) -> None:
        """Keep this version of a file out of storage. `damage` says what is wrong with it."""
        self.let_settle(name, version)
        self._held_back[name] = version, damage
        if not self._is_closing():
            message = f"{self._folder / name} is damaged ({damage}), and is not uploaded."
            self._reporter.warn(f"damaged {name}", message)

    def is_held_back(self, name: str, version: Version) -> bool:
        """Whether this version of a file was found to be damaged."""
        return name in self._held_back and self._held_back[name][0] == version

    def damage_of(self, name: str) -> str:
        """Say what is wrong with a file that is held back."""
        return self._held_back[name][1]

    def repair(self, unsent: dict[str, Version], on_bytes: OnBytes) -> bool:
        """Replace the damaged files among `unsent` by their stored copies, where there are any.

        Call it only when nothing else writes to the folder. The damaged files go under previous/.
        Returns whether any was repaired.
        """
        if self._is_read_only:
            return False
        store, aside = self._stored.store, new_previous_folder(self._folder)
        damaged = (name for name, version in unsent.items() if self.is_held_back(name, version))
        names = [name for name in damaged if name in self._stored.sizes]
        for name in names:
            with atomic.staged(self._folder / name) as copy:
                store.download(name, copy, on_bytes=on_bytes)
                atomic.set_mtime(copy, store.saved_ns(name) or time.time_ns())
                move_into(self._folder, name, aside)
            self._stored.ledger.mark_fetched(name)
            message = "sglog: %s was damaged (%s), and is repaired from %s. It is kept in %s"
            log.warning(message, self._folder / name, self.damage_of(name), store.url, aside)
        return bool(names)
