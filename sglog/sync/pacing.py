"""When to send a log again. An object cannot be appended to, so a log that grew goes whole."""

from __future__ import annotations

import math
import time

from sglog.format import RollingLog, layout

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
        self._served: set[str] = set()
        self._rolled: dict[str, float] = {}  # when each was first asked to

    def begin_upload(self) -> None:
        """One call of `upload()` sends each log once, however it grows meanwhile."""
        self._served.clear()

    def can_grow(self, name: str) -> bool:
        return name in (layout.TEXT_LOG, layout.CONSOLE_LOG) or self._log(name) is not None

    def _log(self, name: str) -> RollingLog | None:
        return next((log for log in self._logs if log.name == name), None)

    def seconds_to_wait(self, name: str, size: int) -> float:
        """Seconds until a changed file is worth asking about again; 0 to send it now."""
        if name not in self._sent or not self.can_grow(name):
            return 0
        if name in self._served:
            return math.inf
        sent_size, sent_at = self._sent[name]
        is_events = layout.is_event_file(name)
        credit = self._credit if is_events else self._credit / _SPARE_FOR_EVENTS
        is_paid_for = credit + _REPEATS_A_NEW_BYTE * (size - sent_size) >= size
        if is_paid_for and size >= _GROWTH_WORTH_SENDING * sent_size:
            return 0
        pause = max(_RESEND_SECONDS, sent_size / _RESEND_BYTES_A_SECOND)
        if (left := sent_at + pause - time.monotonic()) > 0:
            return left
        if is_paid_for or name == layout.CONSOLE_LOG:
            return 0
        if (log := self._log(name)) is None:
            return math.inf  # the text log only repeats the records, so it can wait for credit
        if is_events and sum(map(layout.is_event_file, self._rolled)) >= _MAX_EVENT_FILES:
            return 0
        log.roll_soon()
        waited = time.monotonic() - self._rolled.setdefault(name, time.monotonic())
        return _ROLL_SECONDS if waited < _LONGEST_ROLL_SECONDS else 0

    def count_sent(self, name: str, size: int, can_grow: bool) -> None:
        sent_size, _ = self._sent.pop(name, (0, 0))
        self._credit += _REPEATS_A_NEW_BYTE * (size - sent_size)
        if can_grow:
            self._credit = max(0, self._credit - size)
            self._sent[name] = size, time.monotonic()
            self._served.add(name)
