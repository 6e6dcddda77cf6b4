"""Waking a thread, from another or from a signal handler."""

from __future__ import annotations

import contextlib
import queue


class SignalSafeEvent:
    """For one listener. SimpleQueue is the one primitive that is safe in a signal handler."""

    def __init__(self) -> None:
        self._wakeups: queue.SimpleQueue[None] = queue.SimpleQueue()

    def set(self) -> None:
        self._wakeups.put(None)

    def wait(self, timeout: float | None) -> bool:
        """Whether it has rung since the last wait."""
        was_set = False
        # Until it raises: else CPython's timed `get` can pass its deadline and then never return.
        with contextlib.suppress(queue.Empty):
            while True:
                self._wakeups.get_nowait()
                was_set = True
        if not was_set:
            with contextlib.suppress(queue.Empty):
                self._wakeups.get(timeout=timeout)
                return True
        return was_set
