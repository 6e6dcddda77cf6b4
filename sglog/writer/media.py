"""Encoding media and writing its files, on threads of their own so that numbers need not wait.

A lane is one such thread with its queue. It works in order, and each kind always takes the same
lane, so each series keeps its order. Only the writer thread gives a lane work and takes it back.
"""

from __future__ import annotations

import collections
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from sglog._util import SignalSafeEvent, atomic, safe_join
from sglog.format import Record, layout
from sglog.values import Deferred, Encoded

MAX_MEDIA_BACKLOG = 32 * 2**20  # of encoded files that wait in memory for a full disk
_BYTES_A_JOB = 1024  # beside its payload, so that tiny media fills the queue too
_RETRY_SECONDS = 0.2


@dataclass(slots=True, eq=False)
class MediaJob:
    """One value on its way through a lane."""

    record: Record
    """It has its name, axis and step. The lane fills in its value, path and meta."""
    payload: Deferred | Encoded
    carries_counter: bool = False
    """Whether the record is to hold the counter of `log`."""
    files: dict[str, bytes] = field(default_factory=dict)
    """The contents of its files, by their names in the run folder."""
    error: Exception | None = None
    """Why it could not be encoded."""
    is_dropped: bool = False
    """Whether it was given up because the disk is full, and so is the backlog."""
    is_finished: bool = False
    """Whether the writer has taken it back."""


@dataclass(slots=True)
class Fence:
    """A mark in the lanes' queues, by which to tell that the jobs before it are done."""

    on_reached: Callable[[], None]
    """Called on a lane's thread when it reaches the mark."""
    lanes_left: int = 0
    """How many lanes are not past it. A job that waits for a full disk holds up no fence."""


class MediaLanes:
    """The lanes of one run. Video has its own, because a clip can take as long as many pictures."""

    def __init__(self, folder: Path) -> None:
        self._video = _Lane(folder, "sglog-video")
        self._other = _Lane(folder, "sglog-media")
        self._lanes = (self._other, self._video)

    def start(self) -> None:
        """Start the threads now: Python allows no new ones once the process has begun to exit."""
        for lane in self._lanes:
            lane.start()

    @property
    def queued_bytes(self) -> int:
        """The size of the payloads that are yet to be encoded. Any thread may read it."""
        return self._video.queued_bytes + self._other.queued_bytes

    def unfinished(self) -> list[Record]:
        """Return the records of the jobs that the writer has not taken back. Any thread may ask."""
        return [job.record for lane in self._lanes for job in list(lane.jobs)]

    def submit(self, job: MediaJob, deadline: float) -> None:
        """Queue a job. If its lane was idle, wait for it until `deadline`, a monotonic time."""
        (self._video if job.record.kind == "video" else self._other).submit(job, deadline)

    def fence(self, on_reached: Callable[[], None]) -> Fence:
        """Put a fence behind the unfinished jobs. Files that the disk refused are tried first."""
        fence = Fence(on_reached)
        for lane in self._lanes:
            lane.add_fence(fence)
        return fence

    def take_finished(self) -> Iterator[MediaJob]:
        """Yield the jobs whose files are on the disk, and those that have failed."""
        for lane in self._lanes:
            yield from lane.take_finished()

    def raise_disk_error(self) -> None:
        """Raise the OSError that keeps files waiting in memory, if any are."""
        if error := self._other.disk_error or self._video.disk_error:
            raise error.with_traceback(None)

    def stop(self) -> None:
        """End the threads. One that is in the middle of a job is left to end after it."""
        for lane in self._lanes:
            lane.stop()


class _Lane:
    """One thread and its queues. No lock is needed: only one thread sets each field."""

    def __init__(self, folder: Path, thread_name: str) -> None:
        self.jobs: dict[MediaJob, None] = {}  # those that were not taken back, in order
        self.disk_error: OSError | None = None
        self._folder = folder
        self._queue: collections.deque[MediaJob | Fence] = collections.deque()
        self._unwritten: collections.deque[MediaJob] = collections.deque()
        self._finished: collections.deque[MediaJob | Fence] = collections.deque()
        self._submitted_bytes = self._encoded_bytes = self._unwritten_bytes = 0
        self._wake, self._progress = SignalSafeEvent(), SignalSafeEvent()
        self._is_stopped = False
        self._thread = threading.Thread(target=self._run, name=thread_name, daemon=True)

    @property
    def queued_bytes(self) -> int:
        return self._submitted_bytes - self._encoded_bytes

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._is_stopped = True
        self._wake.set()
        if not self.jobs and self._thread.is_alive():
            self._thread.join()

    def submit(self, job: MediaJob, deadline: float) -> None:
        was_idle = not self.queued_bytes
        self.jobs[job] = None
        self._submitted_bytes += _BYTES_A_JOB + job.payload.nbytes
        self._queue.append(job)
        self._wake.set()
        while was_idle and self.queued_bytes and (left := deadline - time.monotonic()) > 0:
            self._progress.wait(left)

    def add_fence(self, fence: Fence) -> None:
        if self.jobs:
            fence.lanes_left += 1
            self._queue.append(fence)
            self._wake.set()

    def take_finished(self) -> Iterator[MediaJob]:
        self._progress.wait(0)  # clears it
        for _ in range(len(self._finished)):
            item = self._finished.popleft()
            if isinstance(item, Fence):
                item.lanes_left -= 1
            else:
                del self.jobs[item]
                item.is_finished = True
                yield item

    def _run(self) -> None:
        while not self._is_stopped:
            if self._queue:
                self._work_on(self._queue.popleft())
            else:
                self._wake.wait(_RETRY_SECONDS if self._unwritten else None)
                self._write_files()

    def _work_on(self, item: MediaJob | Fence) -> None:
        if isinstance(item, Fence):
            self._write_files()
            self._finished.append(item)
            item.on_reached()
            return
        size = _BYTES_A_JOB + item.payload.nbytes
        try:
            self._encode(item)
        except Exception as error:
            item.error = error
        item.is_dropped = bool(item.files) and self._unwritten_bytes > MAX_MEDIA_BACKLOG
        if item.files and not (item.error or item.is_dropped):
            self._unwritten.append(item)
            self._unwritten_bytes += sum(map(len, item.files.values()))
            self._write_files()
        else:
            self._finished.append(item)
        self._encoded_bytes += size
        self._progress.set()

    def _encode(self, job: MediaJob) -> None:
        """Replace the job's payload by its encoded form, and complete its record and files."""
        if isinstance(job.payload, Deferred):
            job.payload = job.payload.encode()
        value, record = job.payload, job.record
        record.value, record.meta = value.value, dict(value.meta)
        if value.data:
            whole = b"".join([value.data, *value.other_formats.values()])
            stem = layout.media_name(record.kind, record.name, record.step, whole, suffix="")
            record.path = safe_join(self._folder, stem + value.suffix)
            others = {extension: f"{stem}.{extension}" for extension in value.other_formats}
            record.meta = {**value.meta, **others}
            job.files = {name: value.other_formats[key] for key, name in others.items()}
            for key, data in value.extra_files.items():
                suffix = PurePath(key).suffix
                name = layout.media_name(record.kind, record.name, record.step, data, suffix)
                record.meta.setdefault("files", {})[key] = name
                job.files[name] = data
            job.files[stem + value.suffix] = value.data

    def _write_files(self) -> None:
        """Write the waiting jobs' files in order, until the disk refuses one."""
        while self._unwritten and not self._is_stopped:
            job = self._unwritten[0]
            try:
                for name, data in job.files.items():
                    with atomic.replacing(self._folder / name) as file:
                        file.write(data)
            except OSError as error:
                self.disk_error = error
                return
            except Exception as error:  # such as no memory; the lane must go on
                job.error = error
            self.disk_error = None
            self._unwritten_bytes -= sum(map(len, job.files.values()))
            self._finished.append(self._unwritten.popleft())
