"""Waiting for workers for as long as each is getting somewhere."""

from __future__ import annotations

import time
from collections.abc import Sequence

from sglog.sync.progress_bar import ProgressBar
from sglog.sync.worker import Worker


class StallWatchdog:
    """Stops any of `workers` that has made no progress for `timeout` seconds."""

    def __init__(self, workers: Sequence[Worker], timeout: float) -> None:
        self._timeout = timeout
        self._last_progress = {worker: (worker.progress(), time.monotonic()) for worker in workers}
        self._bar = ProgressBar("sending")

    def __enter__(self) -> StallWatchdog:
        return self

    def __exit__(self, *exception: object) -> None:
        self._bar.__exit__()

    def wait_for(self, awaited: Sequence[Worker]) -> None:
        """Return when these have ended or been stopped. A terminal shows a bar meanwhile."""
        while any(worker.busy for worker in awaited):
            time.sleep(0.005)
            now = time.monotonic()
            busy = [worker for worker in self._last_progress if worker.busy]
            for worker in busy:
                progress, (before, since) = worker.progress(), self._last_progress[worker]
                if progress != before or worker.is_idle:
                    self._last_progress[worker] = (progress, now)
                elif now - since > min(self._timeout, worker.longest_stall_at_close):
                    worker.stop()
            if busy:
                self._show(busy)

    def _show(self, busy: Sequence[Worker]) -> None:
        transfers = [transfer for worker in self._last_progress if (transfer := worker.transfer())]
        self._bar.total = sum(total for _, total in transfers)
        self._bar.description = f"sending to {', '.join(worker.name for worker in busy)}"
        self._bar.move_to(sum(sent for sent, _ in transfers))
