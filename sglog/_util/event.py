"""An event that wakes a thread, and that a signal handler can safely set."""

from __future__ import annotations

import contextlib
import queue


class SignalSafeEvent:
    """A self-clearing event for one waiting thread, which can be set from a signal handler.

    `threading.Event` takes a lock that the interrupted code may hold. `SimpleQueue` is the one
    primitive that is safe there.
    """

    def __init__(self) -> None:
        self._wakeups: queue.SimpleQueue[None] = queue.SimpleQueue()

    def set(self) -> None:
        """Wake the waiting thread, or make its next `wait` return at once."""
        self._wakeups.put(None)

    def wait(self, timeout: float | None) -> bool:
        """Wait up to `timeout` seconds, and return whether `set` was called since the last wait."""
        was_set = False
        # Drain until it raises, or CPython's timed `get` can pass its deadline and never return.
        with contextlib.suppress(queue.Empty):
            while True:
                self._wakeups.get_nowait()
                was_set = True
        if not was_set:
            with contextlib.suppress(queue.Empty):
                self._wakeups.get(timeout=timeout)
                return True
        return was_set
