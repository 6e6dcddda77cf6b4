"""How long to wait for rows that W&B was sent and does not show yet.

The server takes rows at once and shows them later: in seconds as a rule, and sometimes minutes.
A row that is merely late must not be sent again, and one that was lost must.
"""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from sglog._util import NULL, NUMBER, fits
from sglog.format import Position

_USUAL_WAIT_SECONDS = 30.0
_SHORTEST_WAIT_SECONDS = 3.0
_LONGEST_WAIT_SECONDS = 600.0

_SHAPE = {
    **dict.fromkeys(["first", "last"], [int, int]),  # noqa: RUF024
    **dict.fromkeys(["first_time", "last_time"], NUMBER),
    "lag": (NUMBER, NULL),
    "accepted": bool,
}


@dataclass
class Ingestion:
    """The rows that one client run was handed. It outlives the process in the mirror's note."""

    first: Position = Position()  # noqa: RUF009
    """The end of the first batch, by which the lag is measured."""
    first_time: float = 0.0
    last: Position = Position()  # noqa: RUF009
    last_time: float = 0.0
    lag: float | None = None
    """The seconds from hand-over to being shown, at most."""
    accepted: bool = False
    """The client has finished, and the server has taken every request."""

    @classmethod
    def restored(cls, saved: Any) -> Ingestion:
        if not fits(saved, _SHAPE):
            return cls()
        now = time.time()  # the clock of the machine that wrote it may be ahead
        first = Position(*saved["first"]), min(saved["first_time"], now)
        last = Position(*saved["last"]), min(saved["last_time"], now)
        return cls(*first, *last, saved["lag"], saved["accepted"])

    def saved(self) -> Mapping[str, Any]:
        return {**asdict(self), "first": list(self.first), "last": list(self.last)}

    @property
    def is_unmeasured(self) -> bool:
        return self.lag is None and any(self.first)

    def record_handed(self, end: Position) -> None:
        if end > self.last:
            self.last, self.last_time = end, time.time()
            if not any(self.first):
                self.first, self.first_time = end, self.last_time

    def record_shown(self, end: Position) -> None:
        """From a watch that began at the hand-over, so that it tells how late the server is."""
        if self.is_unmeasured and end >= self.first:
            self.lag = time.time() - self.first_time

    def may_be_on_its_way(self, shown: Position) -> bool:
        """Whether rows past `shown` could still turn up."""
        if shown >= self.last:
            return False
        if self.lag is None and shown >= self.first:  # seen only now, so a loose bound
            self.lag = min(time.time() - self.first_time, _USUAL_WAIT_SECONDS / 1.5)
        wait = _USUAL_WAIT_SECONDS if self.lag is None else 1.5 * self.lag
        if self.accepted:
            wait = _LONGEST_WAIT_SECONDS
        wait = min(max(wait, _SHORTEST_WAIT_SECONDS), _LONGEST_WAIT_SECONDS)
        return time.time() < self.last_time + wait
