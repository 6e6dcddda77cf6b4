"""Decides how long to wait for rows that W&B was sent and does not show yet.

The server takes rows at once and shows them later: in seconds as a rule, and sometimes minutes. A
row that is merely late must not be sent again, and one that was lost must.
"""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import msgspec

from sglog.format import Position

_USUAL_WAIT_SECONDS = 30.0
_SHORTEST_WAIT_SECONDS = 3.0
_LONGEST_WAIT_SECONDS = 600.0


@dataclass
class Ingestion:
    """Which rows one client run was handed, and when. It is saved for the next launch or sync."""

    first: Position = Position()  # noqa: RUF009
    """The end of the first batch, by which the lag is measured."""
    first_time: float = 0.0
    last: Position = Position()  # noqa: RUF009
    last_time: float = 0.0
    lag: float | None = None
    """The seconds from hand-over to being shown, at most."""
    accepted: bool = False
    """Whether the client has finished, and the server has taken every request."""

    @classmethod
    def restored(cls, saved: object) -> Ingestion:
        """Read what `saved` returned in an earlier launch. Anything else gives an empty one."""
        try:
            earlier = msgspec.convert(saved, cls)
        except msgspec.ValidationError:
            return cls()
        now = time.time()  # the clock of the machine that wrote it may be ahead
        earlier.first_time = min(earlier.first_time, now)
        earlier.last_time = min(earlier.last_time, now)
        return earlier

    def saved(self) -> Mapping[str, Any]:
        """Return the fields as JSON, which `restored` reads."""
        return {**asdict(self), "first": list(self.first), "last": list(self.last)}

    @property
    def is_unmeasured(self) -> bool:
        """Whether rows were handed over, and the server's lag is still unknown."""
        return self.lag is None and any(self.first)

    def record_handed(self, end: Position) -> None:
        """Record that the client has now been handed the rows up to `end`."""
        if end > self.last:
            self.last, self.last_time = end, time.time()
            if not any(self.first):
                self.first, self.first_time = end, self.last_time

    def record_shown(self, end: Position) -> None:
        """Measure the lag if the server now shows the first batch.

        Call it only while polling since the hand-over, or it does not tell how late the server is.
        """
        if self.is_unmeasured and end >= self.first:
            self.lag = time.time() - self.first_time

    def may_be_on_its_way(self, shown: Position) -> bool:
        """Return whether rows past `shown` could still turn up."""
        if shown >= self.last:
            return False
        if self.lag is None and shown >= self.first:  # seen only now, so a loose bound
            self.lag = min(time.time() - self.first_time, _USUAL_WAIT_SECONDS / 1.5)
        wait = _USUAL_WAIT_SECONDS if self.lag is None else 1.5 * self.lag
        if self.accepted:
            wait = _LONGEST_WAIT_SECONDS
        wait = min(max(wait, _SHORTEST_WAIT_SECONDS), _LONGEST_WAIT_SECONDS)
        return time.time() < self.last_time + wait
