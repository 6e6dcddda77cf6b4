"""Sends alerts to W&B, each once.

The client's own `alert` gives no answer, and the mirror offers the records again after every kill
or restart. So sglog makes the request itself, and keeps a position of its own for alerts.
"""

from __future__ import annotations

import collections
from typing import Any

import msgspec

from sglog.backends.base import BusyError, RunInfo
from sglog.backends.wandb.client import WandbClient
from sglog.format import Alert, Position, Record
from sglog.values.encoders.alerts import shortened

_LEVELS = {"info": "INFO", "warning": "WARN", "error": "ERROR"}
_MAX_TITLE_LENGTH, _MAX_TEXT_LENGTH = 63, 4000  # W&B takes under 64 and 4,096
_ATTEMPTS = 3


class AlertSender:
    """The alerts of one launch or sync, through every restart of the client."""

    def __init__(self, client: WandbClient, info: RunInfo) -> None:
        self._client, self._report = client, info.report_refusal
        self._waiting: collections.deque[tuple[Position, str, str, str]] = collections.deque()
        self._has_begun, self._refusals = False, 0
        try:
            saved = msgspec.convert(info.saved_state.get("alerts"), tuple[Position, bool])
        except msgspec.ValidationError:  # none was saved, or it is damaged
            saved = Position(), False
        self._sent, self._were_left = saved

    @property
    def is_pending(self) -> bool:
        return bool(self._waiting)

    def state(self) -> dict[str, Any]:
        """Return how far the alerts were sent, and whether later ones are known to be unsent."""
        is_left = self.is_pending or self._were_left
        return {"alerts": [list(self._sent), is_left]} if self._has_begun else {}

    def begin(self, rows_sent_until: Position) -> None:
        """Count the alerts among W&B's rows as sent: a lost machine's saved position is behind."""
        if self._client.is_online and not self._has_begun:
            self._has_begun = True
            self._sent = self._sent if self._were_left else max(self._sent, rows_sent_until)

    def add(self, record: Record) -> None:
        """Queue an alert that W&B lacks. Offline it goes in the client's log, for `wandb sync`."""
        alert = Alert.of(record)
        title, text = alert.title, alert.text or alert.title
        if len(title) > _MAX_TITLE_LENGTH:
            title, text = f"{title[: _MAX_TITLE_LENGTH - 3]}...", f"{title}\n{alert.text}".rstrip()
        fields = title, shortened(text, _MAX_TEXT_LENGTH), _LEVELS[alert.level]
        if not self._client.is_online:
            self._client.run.alert(*fields)
        elif record.position > (self._waiting[-1][0] if self._waiting else self._sent):
            self._waiting.append((record.position, *fields))

    def send(self) -> None:
        """Send those that wait. Raises OSError in an outage, and LoggerError for a bad login."""
        while self._waiting and (server := self._client.server):
            position, title, text, level = self._waiting[0]
            try:
                server.alert(self._client.address, title, text, level)
            except BusyError:
                raise
            except OSError as error:
                server.probe()  # if the server answers this, the failure is about the alert
                self._refusals += 1
                if self._refusals < _ATTEMPTS:
                    raise
                self._report(f"alert {title!r}", error)
            self._sent, self._were_left, self._refusals = position, False, 0
            self._waiting.popleft()
