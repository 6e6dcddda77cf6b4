"""Heartbeats: how one machine tells that a process on another is alive, through a shared folder.

File locks may not reach across machines, their clocks differ, and a pid means nothing elsewhere.
So a process keeps rewriting a small file, and whoever watches it measures on its own clock for how
long the file has not changed.
"""

from __future__ import annotations

import contextlib
import os
import platform
import time
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

BEAT_SECONDS = 2.0
SHORTEST_SILENCE_SECONDS = 3 * BEAT_SECONDS
"""A heartbeat that has been silent for less than this says nothing about its process."""


@dataclass(kw_only=True)
class Beat:
    """What a heartbeat file holds: its process, and what a job has to tell its followers."""

    host: str
    pid: int
    machine: str
    """The same for two processes only if their pids mean the same."""
    inode: int = 0
    """Of the file, to tell it from a copy."""
    count: int = 0
    launch: str = ""
    """When the job's launch started. It is empty for a process that is not the job."""
    waits_for: list[str] = field(default_factory=list)
    """The destinations that the job is waiting to try itself."""
    uploads: int = 0
    """How often the job has called `upload()`."""
    upload_interval: float | None = None

    @classmethod
    def of_this_process(cls, launch: str = "") -> Beat:
        return cls(host=platform.node(), pid=os.getpid(), machine=_machine(), launch=launch)

    @property
    def process(self) -> str:
        """The process in words."""
        return f"process {self.pid} on {self.host}"

    @property
    def is_from_this_machine(self) -> bool:
        return self.machine == _machine()

    def write(self, path: Path, flags: int = os.O_CREAT) -> None:
        """Write the next beat. It is one line, written in place, so that it needs no new room.

        The file is opened each time, since closing it is what makes NFS pass the change on.
        """
        with open(os.open(path, os.O_WRONLY | flags, 0o666), "wb") as file:
            self.count, self.inode = self.count + 1, os.fstat(file.fileno()).st_ino
            file.write(msgspec.json.encode(self) + b"\n")


class HeartbeatWatch:
    """Watches one heartbeat file. All that it says is as of the latest `look`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.exists = False
        self.beat: Beat | None = None
        """The latest that could be read."""
        self.has_beaten = False
        """Whether the file has been seen to change."""
        self._line: bytes | None = None
        self._inode = 0
        self._changed_at = self._looked_at = time.monotonic()

    def look(self) -> Beat | None:
        """Read the file, and return `beat`."""
        self._looked_at = time.monotonic()
        try:
            if not self.exists:  # NFS remembers a missing name until its folder is listed
                os.listdir(self.path.parent)
            with self.path.open("rb") as file:
                line, self._inode = file.readline(), os.fstat(file.fileno()).st_ino
        except FileNotFoundError:
            self.exists, self.beat, self.has_beaten = False, None, False
            return None
        if line != self._line:
            self.has_beaten, self._line, self._changed_at = self.exists, line, time.monotonic()
        self.exists = True
        with contextlib.suppress(msgspec.DecodeError):  # it is being written
            self.beat = msgspec.json.decode(line, type=Beat)
        return self.beat

    @property
    def silence(self) -> float:
        """For how many seconds the file has been seen not to change."""
        return self._looked_at - self._changed_at

    @property
    def is_beating(self) -> bool:
        """Whether it has been seen to beat lately, and its process has not ended since."""
        is_recent = self.has_beaten and self.silence < SHORTEST_SILENCE_SECONDS
        return is_recent and not self.is_known_dead

    @property
    def is_known_dead(self) -> bool:
        """Whether the process was on this machine and has ended, or the file is only a copy."""
        import psutil

        if self.beat is None or not self.beat.is_from_this_machine:
            return False
        try:
            is_zombie = psutil.Process(self.beat.pid).status() == psutil.STATUS_ZOMBIE
        except psutil.Error:  # some machines hide the processes of other users
            return not psutil.pid_exists(self.beat.pid)
        return is_zombie or self.beat.inode != self._inode

    def wait_for_beat(self) -> bool:
        """Wait for a few beats, and return whether one has come."""
        while self.exists and not self.has_beaten and self.silence < SHORTEST_SILENCE_SECONDS:
            time.sleep(0.1)
            self.look()
        return self.has_beaten


def _machine() -> str:
    """Identify this machine by name, boot and pid namespace, since containers can share a name."""
    with contextlib.suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text("ascii").strip()
        return f"{platform.node()} {boot} {os.readlink('/proc/self/ns/pid')}"
    return platform.node()
