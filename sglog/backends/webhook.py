"""The option `alert_webhook`: a backend that posts each alert as JSON that Slack accepts.

Being a backend gives it a thread, retries and a position in the run folder. So a resume repeats no
alert, and `sglog sync` posts those that the job could not. The URL is a secret, and is in no file.
"""

from __future__ import annotations

import html
import os
import re
import sys
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

import msgspec

from sglog._util import optional, read_option, to_bool
from sglog._util.secrets import remember
from sglog.backends.base import Backend, IncompleteRunError, RunInfo
from sglog.format import Alert, Position, Record
from sglog.values.encoders.alerts import shortened

VARIABLE = "SGLOG_ALERT_WEBHOOK"
_MAX_TEXT_LENGTH = 7000  # escaped, at most five times as long, and Slack takes 40,000
_NO_SCALARS = Position(sys.maxsize)


def to_webhook(value: object) -> str | bool | None:
    """Read the option: a URL, None for the variable's if it is set, or False for no webhook.

    True says that there is a webhook, and that only the variable can tell which.
    """
    try:
        return to_bool(value)
    except (TypeError, ValueError):
        pass  # not from here, or the traceback would show this error, with the value in it
    return optional(_to_url)(value)


def without_url(option: str | bool | None) -> bool | None:
    """Return what a pickle holds for the option."""
    return True if isinstance(option, str) else option


def with_webhook(backends: Sequence[Backend], option: str | bool | None) -> Sequence[Backend]:
    """Return a launch's backends, with one for its webhook if it has one."""
    others = [backend for backend in backends if not isinstance(backend, WebhookBackend)]
    if option is False:
        return others
    webhook = WebhookBackend(option if isinstance(option, str) else None)
    return [*others, webhook] if option or webhook.url else backends


def url_from_variable() -> str | None:
    """Return the URL in the environment variable, if it is set."""
    return read_option(VARIABLE, optional(_to_url), os.environ.get(VARIABLE))


def _to_url(value: object) -> str:
    """Check a URL. The errors never show it, since it may be the secret with a typo."""
    if not isinstance(value, str):
        raise TypeError(f"expected a URL, got a {type(value).__name__}")
    try:
        parts = urlsplit(url := value.strip())
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or not re.fullmatch("[!-~]+", url):
        raise ValueError("expected a URL that starts with https:// or http://, in ASCII, no spaces")
    for secret in (url, url.partition(parts.netloc)[2]):  # HTTP clients print only the path
        remember(secret)
    return url


class WebhookBackend(Backend):
    """Posts alerts to `url`, or to that in the variable. With neither it leaves them unsent."""

    name = "alert_webhook"
    native_kinds = frozenset({"alert"})
    flush_waits_for_network = True
    _longest_stall_at_close = 10.0

    def __init__(self, url: str | None = None) -> None:
        self.url = url or url_from_variable()
        self._run_name = ""
        self._start: Position | None = None
        self._has_skipped = False

    def open(self, run: RunInfo) -> Position:
        self._run_name = f"{run.project_name}/{run.experiment_name}"
        try:
            self._start = msgspec.convert(run.saved_state.get("start"), Position)
        except msgspec.ValidationError:  # a webhook is new to the run: earlier alerts are stale
            self._start = run.launch_start
        return _NO_SCALARS

    def state_for_next_launch(self) -> dict[str, Any]:
        return {} if self._start is None else {"start": list(self._start)}

    def write(self, record: Record) -> None:
        if record.kind == "alert" and self._start is not None and record.position > self._start:
            if self.url is None:
                self._has_skipped = True
            else:
                post_alert(self.url, self._run_name, Alert.of(record))

    def delivered(self, handed: Position) -> Position:
        return Position() if self._has_skipped else handed

    def close(self, status: str) -> None:
        if self._has_skipped:
            raise IncompleteRunError(f"set {VARIABLE} to post its alerts")


def post_alert(url: str, run_name: str, alert: Alert) -> None:
    """Post an alert as text. It escapes &, < and >, which Slack reads as links and mentions."""
    from sglog.backends.webhook_request import post  # it loads ssl

    text = shortened(f"[{run_name}] {alert}", _MAX_TEXT_LENGTH)
    post(url, {"text": html.escape(text, quote=False), "mrkdwn": False, "unfurl_links": False})
