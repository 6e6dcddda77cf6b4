"""An exchange between ranks through a folder that they share, for background threads.

A thread must not use the training's process group, and a group of its own would be destroyed with
that one while the thread is still at work. So each rank writes `<rank>.report`, and the main rank
writes `answers`. Each also keeps changing `<rank>.alive`, so that no rank waits for a dead one.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from sglog._util import LoggerError, atomic
from sglog.distributed.exchange import Exchange, Failure, Message

_BEAT_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 0.25


class FileExchange(Exchange):
    """Carries one call of `run`, which must be made within `taking_part`."""

    def __init__(self, ranks: Exchange, folder: Path, timeout: Callable[[], float]) -> None:
        """Announce this rank. All ranks must have done so before any goes on.

        `timeout` returns how many seconds without a sign of life make a rank count as dead.
        """
        super().__init__(ranks.rank, ranks.size, ranks.main_rank)
        self._folder, self._timeout = folder, timeout
        self._beats: dict[int, tuple[bytes, float]] = {}  # each rank's last, and when it was seen
        self._alive(self.rank).write_bytes(b"0")

    @contextlib.contextmanager
    def taking_part(self) -> Iterator[None]:
        """Show signs of life during the block. The main rank leaves last, to remove the folder."""
        has_left = threading.Event()

        def beat() -> None:
            while not has_left.wait(_BEAT_SECONDS):
                # In place, which works on a full disk. Opening anew gets past NFS's caches.
                with contextlib.suppress(OSError), self._alive(self.rank).open("r+b") as file:
                    file.write(b"%d" % time.time_ns())

        try:
            threading.Thread(target=beat, name="sglog-heartbeat", daemon=True).start()
            yield
        finally:
            has_left.set()
            with contextlib.suppress(OSError):
                self._alive(self.rank).unlink()
            if self.is_main:
                self._wait_for(dict.fromkeys(range(self.size), ""))

    def _gather(self, report: Message) -> list[Message]:
        if not self.is_main:
            self._write(f"{self.rank}.report", report)
            return []
        names = {rank: f"{rank}.report" for rank in range(self.size) if rank != self.rank}
        self._wait_for(names)
        reports = {self.rank: [report]} | {rank: self._read(n, rank) for rank, n in names.items()}
        return [reports[rank][0] for rank in range(self.size)]

    def _scatter(self, answers: list[Message]) -> Message:
        if self.is_main:
            with contextlib.suppress(OSError):  # the others then see this rank leave, and raise
                self._write("answers", *answers)
        else:
            self._wait_for({self.main_rank: "answers"})
            answers = self._read("answers", self.main_rank)
        return answers[self.rank]

    def _write(self, name: str, *messages: Message) -> None:
        with atomic.replacing(self._folder / name, durable=False) as file:
            pickle.dump(list(messages), file)

    def _read(self, name: str, sender: int) -> list[Message]:
        try:
            messages: list[Message] = pickle.loads((self._folder / name).read_bytes())
        except FileNotFoundError:
            problem = f"rank {sender} has died, or can no longer write to the run folder"
            return [Failure(LoggerError, problem)] * self.size
        return messages

    def _wait_for(self, files: dict[int, str]) -> None:
        """Return when each of these ranks has written its file, has left, or has died."""
        pause, waiting = 0.005, list(files)
        while waiting:
            try:
                present = set(os.listdir(self._folder))
            except FileNotFoundError:
                return
            waiting = self._living(rank for rank in waiting if files[rank] not in present)
            if waiting:
                time.sleep(pause := min(2 * pause, _LONGEST_PAUSE_SECONDS))

    def _living(self, ranks: Iterable[int]) -> list[int]:
        living = []
        for rank in ranks:
            with contextlib.suppress(FileNotFoundError):
                beat = self._alive(rank).read_bytes()
                if rank not in self._beats or self._beats[rank][0] != beat:
                    self._beats[rank] = beat, time.monotonic()
                if time.monotonic() - self._beats[rank][1] < self._timeout():
                    living.append(rank)
        return living

    def _alive(self, rank: int) -> Path:
        return self._folder / f"{rank}.alive"
