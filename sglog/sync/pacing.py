"""When to send a log again. An object cannot be appended to, so a log that grew goes whole."""

from __future__ import annotations

import math
import threading
import time

from sglog.format import RollingLog, layout
from sglog.sync.upload_requests import Urgency

_REPEATS_A_NEW_BYTE = 1.75  # so that under three times the run's size is ever sent
_GROWTH_WORTH_SENDING = 1.25
_RESEND_SECONDS = 5.0
_RESEND_BYTES_A_SECOND = 2**18
_ROLL_SECONDS = 0.1
_LONGEST_ROLL_SECONDS = 2.0  # on a full disk a log cannot roll
# TensorBoard keeps every event file open, so those get the credit first, and have a limit.
_SPARE_FOR_EVENTS = 4
_MAX_EVENT_FILES = 256


class LogPacing:
    """New bytes earn credit. Sending a log that can still grow pays, ahead, for its next time."""

    def __init__(self, logs: list[RollingLog]) -> None:
        self._logs = logs
        self._credit = 0.0
        self._sent: dict[str, tuple[int, float]] = {}  # the size and time, of those that can grow
        self._served: dict[str, int] = {}  # the request that each was last sent for
        self._rolled: dict[str, float] = {}  # when each was first asked to
        self._lock = threading.Lock()

    def can_grow(self, name: str) -> bool:
        """Whether this launch may still append to a file."""
        return name in (layout.TEXT_LOG, layout.CONSOLE_LOG) or self._log(name) is not None

    def _log(self, name: str) -> RollingLog | None:
        return next((log for log in self._logs if log.name == name), None)

    def seconds_to_wait(self, name: str, size: int, request: int, urgency: Urgency) -> float:
        """Return the seconds until a changed file is worth asking about again, or 0 to send it.

        One request sends each log once, however it grows meanwhile.
        """
        if (sent := self._sent.get(name)) is None or not self.can_grow(name):
            return 0
        if self._served.get(name) == request:
            return math.inf
        if urgency is Urgency.AT_ONCE:
            return 0
        sent_size, sent_at = sent
        is_events = layout.is_event_file(name)
        credit = self._credit if is_events else self._credit / _SPARE_FOR_EVENTS
        is_paid_for = credit + _REPEATS_A_NEW_BYTE * (size - sent_size) >= size
        if is_paid_for and size >= _GROWTH_WORTH_SENDING * sent_size:
            return 0
        pause = max(_RESEND_SECONDS, sent_size / _RESEND_BYTES_A_SECOND)
        if (left := sent_at + pause - time.monotonic()) > 0:
            return left
        is_asked_for = urgency is Urgency.ASKED
        if is_paid_for or (name == layout.CONSOLE_LOG and is_asked_for):
            return 0
        if (log := self._log(name)) is None:
            return math.inf  # a text log is not needed to resume, so it can wait for credit
        if is_events and sum(map(layout.is_event_file, self._rolled.copy())) >= _MAX_EVENT_FILES:
            return 0 if is_asked_for else math.inf  # a resume redraws them from the records
        log.roll_soon()
        waited = time.monotonic() - self._rolled.setdefault(name, time.monotonic())
        return _ROLL_SECONDS if waited < _LONGEST_ROLL_SECONDS else 0

    def count_sent(self, name: str, size: int, can_grow: bool, request: int) -> None:
        """Count a file that has arrived."""
        with self._lock:
            sent_size, _ = self._sent.pop(name, (0, 0))
            self._credit += _REPEATS_A_NEW_BYTE * (size - sent_size)
            if can_grow:
                self._credit = max(0, self._credit - size)
                self._sent[name], self._served[name] = (size, time.monotonic()), request
