"""The requests for an upload, which any thread or a signal handler makes and the lanes serve."""

from __future__ import annotations

import enum
import itertools


class Urgency(enum.IntEnum):
    """Why an upload was asked for. The higher it is, the less a growing log waits for its turn."""

    AUTOMATIC = 0
    ASKED = 1
    AT_ONCE = 2


class UploadRequests:
    """Numbers the requests. A lane remembers the number of the last one that it has served."""

    def __init__(self) -> None:
        self.is_closing = False
        self._numbers = itertools.count(1)
        self._latest = dict.fromkeys(Urgency, 0)

    def add(self, urgency: Urgency) -> None:
        """Make a request. It takes no lock."""
        self._latest[urgency] = next(self._numbers)

    @property
    def latest(self) -> int:
        """The number of the latest request, or 0 before the first."""
        return max(self._latest.values())

    def urgency_since(self, served: int) -> Urgency:
        """Return the highest urgency among the requests after the number `served`."""
        if self.is_closing:
            return Urgency.AT_ONCE
        waiting = (urgency for urgency, number in self._latest.items() if number > served)
        return max(waiting, default=Urgency.AUTOMATIC)
