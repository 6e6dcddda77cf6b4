"""Waiting for workers for as long as each is getting somewhere."""

from __future__ import annotations

import sys
import time
from collections.abc import Sequence
from typing import Any

from sglog.sync.worker import Worker

_QUIET_SECONDS = 1.0  # a shorter wait needs no progress bar


class StallWatchdog:
    """Stops any of `workers` that has made no progress for `timeout` seconds."""

    def __init__(self, workers: Sequence[Worker], timeout: float) -> None:
        self._timeout = timeout
        self._began = time.monotonic()
        self._last_progress = {worker: (worker.progress(), self._began) for worker in workers}
        self._bar: Any = None

    def __enter__(self) -> StallWatchdog:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def wait_for(self, awaited: Sequence[Worker]) -> None:
        while any(worker.busy for worker in awaited):
            time.sleep(0.005)
            now = time.monotonic()
            busy = [worker for worker in self._last_progress if worker.busy]
            for worker in busy:
                progress, (before, since) = worker.progress(), self._last_progress[worker]
                if progress != before or worker.is_idle:
                    self._last_progress[worker] = (progress, now)
                elif now - since > self._timeout:
                    worker.stop()
            if busy and now - self._began > _QUIET_SECONDS and _is_terminal():
                self._show(busy)

    def _show(self, busy: Sequence[Worker]) -> None:
        if self._bar is None:
            from tqdm import tqdm

            self._bar = tqdm(unit="B", unit_scale=True, leave=False, miniters=0)
        transfers = [transfer for worker in self._last_progress if (transfer := worker.transfer())]
        sent = sum(sent for sent, _ in transfers)
        self._bar.total = max(sent, sum(total for _, total in transfers)) or None
        names = ", ".join(worker.name for worker in busy)
        self._bar.set_description_str(f"sglog: sending to {names}", refresh=False)
        self._bar.update(sent - self._bar.n)


def _is_terminal() -> bool:
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):  # there is none, or it is closed
        return False
