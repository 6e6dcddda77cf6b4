"""Finding the runs under some folders, for as long as the follower runs."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from sglog._util import SignalSafeEvent
from sglog.format import layout
from sglog.sync.following.followed_run import FollowedRun
from sglog.sync.following.plan import Plan
from sglog.sync.following.turn import LEAVE_SECONDS

_SEARCH_SECONDS = 2.0
_PAUSES_A_SEARCH = 10  # a large tree is searched less often, to spare the file server
_MOST_CATCHING_UP = 8  # so that a folder of many old runs takes no more memory than a few
_TICK_SECONDS = 0.1
_PARTS_OF_A_RUN = (layout.MEDIA, layout.FILES, layout.CHECKPOINTS, layout.WANDB_CLIENT)


class Follower:
    """Follows every run at or under `roots`, those that begin later included."""

    def __init__(self, roots: Sequence[Path], plan: Plan) -> None:
        self._roots, self._plan = roots, plan
        self._runs: dict[Path, FollowedRun] = {}
        self._should_stop = SignalSafeEvent()

    def stop(self) -> None:
        """Have `run` return. A signal handler may call this."""
        self._should_stop.set()

    def run(self) -> None:
        """Follow until `stop`. Live runs then stay open in their services, for the next one."""
        try:
            search_at = self._search(is_first=True)
            while not self._should_stop.wait(_TICK_SECONDS):
                self._catch_up()
                if time.monotonic() >= search_at:
                    search_at = self._search()
        finally:
            for run in self._runs.values():
                run.stop()
            deadline = time.monotonic() + 2 * LEAVE_SECONDS
            while any(run.is_active for run in self._runs.values()) and time.monotonic() < deadline:
                time.sleep(_TICK_SECONDS)

    def _search(self, is_first: bool = False) -> float:
        """Have each new or changed run looked at. Returns when to search again."""
        began, seen = time.monotonic(), set[str]()
        found = dict.fromkeys(run for root in self._roots for run in _run_folders(root, seen))
        self._runs = {key: run for key, run in self._runs.items() if key in found or run.is_active}
        for folder in found:
            if folder not in self._runs:
                is_old_history = is_first and folder.parent.name == layout.PREVIOUS
                self._runs[folder] = FollowedRun(folder, self._plan, is_old_history)
            if (run := self._runs[folder]).has_changed():
                run.start(has_room=False)
        now = time.monotonic()
        return now + max(_SEARCH_SECONDS, _PAUSES_A_SEARCH * (now - began))

    def _catch_up(self) -> None:
        room = _MOST_CATCHING_UP - sum(run.is_catching_up for run in self._runs.values())
        waiting = [run for run in self._runs.values() if run.is_waiting_for_room]
        for run in sorted(waiting, key=lambda run: run.started_at)[: max(room, 0)]:
            run.start(has_room=True)


def _run_folders(root: Path, seen: set[str]) -> Iterator[Path]:
    """Yield the run folders that sglog has written in place: not their copies in storage."""
    for parent, folders, files in os.walk(root, followlinks=True):
        if (place := os.path.realpath(parent)) in seen:  # through a link, which can form a loop
            folders.clear()
            continue
        seen.add(place)
        is_run = layout.MANIFEST in files and layout.PRIVATE in folders
        skipped = _PARTS_OF_A_RUN if is_run else ()
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in skipped)
        own = (layout.LOCK, layout.INDEX, layout.LEASES)
        if is_run and any(os.path.exists(os.path.join(parent, name)) for name in own):
            yield Path(parent)
