"""The lease on one destination of a run: only its holder sends there.

The job, `sglog sync` and followers can be on different machines, so it needs no file lock. Each
turn has a number, and belongs to the process that creates the file of that number, which a shared
file system allows only one to do. The file is its holder's heartbeat.

    .sglog/leases/<destination>/7         turn 7 is taken
    .sglog/leases/<destination>/7.free    turn 7 is over
    .sglog/leases/<destination>/wanted    the heartbeat of a follower that waits for the job's turn
"""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Container
from pathlib import Path

from sglog.format import BEAT_SECONDS, Beat, HeartbeatWatch, layout

EXPIRY_SECONDS = 30.0
"""How long a sync or a follower on another machine may be silent before it loses its turn."""
_FREE, _WANTED = ".free", "wanted"
_beating: set[Lease] = set()  # in this process


class TurnOverError(InterruptedError):
    """This process may no longer send to the destination."""


class Lease:
    """One process's claim to a destination. Nothing here waits."""

    def __init__(self, folder: Path, destination: str, launch: str = "") -> None:
        """The job passes its `launch`. Its turn lasts while that does, and needs no beats."""
        self.destination = destination
        self.is_taken = False
        """Whether this process has taken a turn, and has neither released it nor seen it lost."""
        self._directory = folder / layout.LEASES / layout.slug(destination)
        self._beat = Beat.of_this_process(launch)
        self._turn = 0
        self._holder: HeartbeatWatch | None = None
        self._wanted = HeartbeatWatch(self._directory / _WANTED)
        self._released, self._lock = threading.Event(), threading.RLock()

    @property
    def was_ever_taken(self) -> bool:
        """Whether any process has had a turn."""
        return bool(self._turns())

    @property
    def holder(self) -> Beat | None:
        """The process whose turn `acquire` last found it to be."""
        return self._holder.beat if self._holder else None

    @property
    def holder_name(self) -> str:
        return self.holder.process if self.holder else "another process"

    def acquire(self, ended_launches: Container[str], expiry: float = EXPIRY_SECONDS) -> bool:
        """Take the next turn if the present one is over, and return whether that worked.

        A job's turn is over if its launch is among `ended_launches`. Any other is over once calls
        of this method have found its holder silent for `expiry` seconds.
        """
        latest, is_over = self._latest_turn(ended_launches, expiry)
        with self._lock:
            return is_over and self._take(latest + 1)

    def _take(self, turn: int) -> bool:
        for directory in reversed([self._directory, *self._directory.parents[:2]]):
            directory.mkdir(exist_ok=True)  # but never a run folder that has been deleted
        path = self._directory / str(turn)
        try:
            self._beat.write(path, os.O_CREAT | os.O_EXCL)
        except FileExistsError:
            return False
        except OSError:
            path.unlink(missing_ok=True)
            raise
        names = set(os.listdir(self._directory)) - {path.name, _WANTED}
        if any(_number(name) >= turn for name in names):  # this process was slow, and is too late
            path.unlink(missing_ok=True)
            return False
        for name in filter(_number, names):  # which tells an earlier holder that its turn is over
            (self._directory / name).unlink(missing_ok=True)
        self._turn, self._holder, self.is_taken = turn, None, True
        if not self._beat.launch:
            _beating.add(self)
            self._released = released = threading.Event()
            threading.Thread(
                target=self._keep_beating, args=[released], name="sglog-lease", daemon=True
            ).start()
        return True

    def _turns(self) -> dict[int, str]:
        with contextlib.suppress(FileNotFoundError):
            return {_number(n): n for n in sorted(os.listdir(self._directory)) if _number(n)}
        return {}

    def _latest_turn(self, ended_launches: Container[str], expiry: float) -> tuple[int, bool]:
        """Return its number, or 0 before the first, and whether it is over."""
        turn, name = max(self._turns().items(), default=(0, _FREE))
        if name.endswith(_FREE):
            self._holder = None
            return turn, True
        path = self._directory / name
        if self._holder is None or self._holder.path != path:
            self._holder = HeartbeatWatch(path)
        beat = self._holder.look()
        if beat and beat.launch:
            return turn, beat.launch in ended_launches
        if beat and beat.is_from_this_machine and beat.pid == os.getpid():
            # It could not be released if its run was set aside meanwhile.
            return turn, all(lease._beat.inode != beat.inode for lease in _beating.copy())
        return turn, self._holder.is_known_dead or self._holder.silence > expiry

    def _keep_beating(self, released: threading.Event) -> None:
        while not released.wait(BEAT_SECONDS / 2):
            with contextlib.suppress(OSError):  # `is_held` will tell if the turn is gone
                self._beat.write(self._directory / str(self._turn), flags=0)

    def is_held(self) -> bool:
        """Ask the folder whether it is still this process's turn.

        It is not if another has taken this process for dead, or if the run has been set aside.
        """
        with self._lock:
            self.is_taken = self.is_taken and self._is_on_record()
            return self.is_taken

    def require(self) -> None:
        """Raise TurnOverError unless `is_held`."""
        if not self.is_held():
            raise TurnOverError(f"another process has taken over {self.destination}")

    def _is_on_record(self) -> bool:
        watch = HeartbeatWatch(self._directory / str(self._turn))
        try:
            beat = watch.look()
        except OSError:  # a job goes on sending whatever its disk does
            return bool(self._beat.launch)
        if not watch.exists:  # a job also outlives the deletion of its folder
            return bool(self._beat.launch) and not self._turns()
        mine = self._beat.machine, self._beat.pid, self._beat.inode
        return beat is None or (beat.machine, beat.pid, beat.inode) == mine

    def take_unrecorded(self) -> None:
        """Count the turn as taken without a record of it, as a job must on a full disk."""
        self.is_taken = True

    def restore(self) -> None:
        """Put a job's turn on record again, after a full disk or the deletion of its folder."""
        with self._lock:
            if self.is_taken and not self._turns():
                self._take(1)

    def release(self) -> None:
        """End this process's turn, if it has one."""
        self._released.set()
        with self._lock, contextlib.suppress(OSError):
            self.is_taken = False
            if self._turn and self._is_on_record():
                path = self._directory / str(self._turn)
                os.replace(path, path.with_suffix(_FREE))  # which works on a full disk
        self._turn = 0
        _beating.discard(self)

    def request_handover(self) -> None:
        """Tell the job that a follower would take over. Call it again at every beat."""
        self._beat.write(self._wanted.path)

    def is_handover_requested(self) -> bool:
        """Whether a live follower would take over. It takes two calls, some time apart, to tell."""
        self._wanted.look()
        return self._wanted.is_beating

    def is_followed(self) -> bool:
        """Whether a live process has the turn or is about to take it. Call it now and then."""
        with contextlib.suppress(OSError):
            is_handover_requested = self.is_handover_requested()
            is_over = self.is_taken or self._latest_turn([self._beat.launch], EXPIRY_SECONDS)[1]
            return is_handover_requested or (
                not is_over and bool(self._holder and self._holder.is_beating)
            )
        return False


def _number(name: str) -> int:
    """Return the turn that a file stands for, or 0."""
    stem = name.removesuffix(_FREE)
    return int(stem) if stem.isdecimal() else 0
