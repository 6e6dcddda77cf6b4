"""Checks a service's login, and tells a rejected one from an outage or a gateway's hiccup."""

from __future__ import annotations

import time
from collections.abc import Callable

from sglog._util import LoggerError

SHORT_REFUSAL_SECONDS = 2.5  # a 401 or 403 counts only if it is still there after this


def retry_once_if_refused(call: Callable[[], object], refusal: type[LoggerError]) -> None:
    """Make the call, and once more after a pause if it raises `refusal`.

    A gateway can turn everyone away for a moment, and a refusal that gets out ends the job.
    """
    try:
        call()
    except refusal:
        time.sleep(SHORT_REFUSAL_SECONDS)
        call()


class AccessProbe:
    """The request with which `Backend.check` tries the login, and the outage that it met, if any.

    The first `open` raises that outage without asking again, so that the logger's constructor
    waits for a dead server only once.
    """

    def __init__(self) -> None:
        self._outage: OSError | None = None

    def check(self, request: Callable[[], object], refusal: type[LoggerError]) -> None:
        """Make the request. Raise a `refusal` that lasts, and keep an OSError for `take_outage`."""
        try:
            retry_once_if_refused(request, refusal)
        except OSError as error:
            self._outage = error

    def take_outage(self) -> OSError | None:
        """Return the outage that `check` met, and forget it."""
        outage, self._outage = self._outage, None
        return outage
