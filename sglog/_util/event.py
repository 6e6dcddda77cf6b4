"""Waking a thread, from another or from a signal handler."""

from __future__ import annotations

import contextlib
import queue


class SignalSafeEvent:
    """For one listener. SimpleQueue is the one primitive that is safe in a signal handler."""

    def __init__(self) -> None:
        self._rings: queue.SimpleQueue[None] = queue.SimpleQueue()

    def set(self) -> None:
        self._rings.put(None)

    def wait(self, timeout: float | None) -> bool:
        """Whether it has rung since the last wait."""
        has_rung = False
        # Until it raises: else CPython's timed `get` can pass its deadline and then never return.
        with contextlib.suppress(queue.Empty):
            while True:
                self._rings.get_nowait()
                has_rung = True
        if not has_rung:
            with contextlib.suppress(queue.Empty):
                self._rings.get(timeout=timeout)
                return True
        return has_rung
