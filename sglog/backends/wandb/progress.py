"""Tells a slow upload of the wandb client from a stuck one."""

from __future__ import annotations

import contextlib
import threading

from sglog.backends.wandb import internals
from sglog.backends.wandb.client import WandbClient


class UploadWatcher:
    """Asks the client how far it is, on a thread of its own, once anyone wants to know."""

    def __init__(self, client: WandbClient) -> None:
        self._client = client
        self._bytes = 0
        self._tasks: set[str] = set()
        self._wanted, self._done = threading.Event(), threading.Event()
        # Started now: Python starts no thread once the process is exiting.
        threading.Thread(target=self._watch, name="sglog-wandb-progress", daemon=True).start()

    def progress(self) -> tuple[int, int]:
        """Return two numbers that grow while uploads get further. It does not block."""
        self._wanted.set()
        return self._bytes, len(self._tasks)

    def _watch(self) -> None:
        self._wanted.wait()
        watched, before = None, 0
        while not self._done.wait(0.25):
            if (run := self._client.run) is None:
                continue
            if run is not watched:  # each client run counts from 0
                watched, before = run, self._bytes
            with contextlib.suppress(Exception):  # the run has just finished
                uploaded, tasks = internals.upload_state(run)
                self._bytes = max(self._bytes, before + uploaded)  # a retry repeats bytes
                self._tasks.update(tasks)

    def stop(self) -> None:
        """End the thread."""
        self._done.set()
        self._wanted.set()
