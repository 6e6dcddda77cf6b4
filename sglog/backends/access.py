"""Checks that a service can be used: that its client is installed, and that it takes the login.

A rejected login is told apart from an outage or a gateway's hiccup.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator

from sglog._util import LoggerError

SHORT_REFUSAL_SECONDS = 2.5  # a 401 or 403 counts only if it is still there after this


class MissingExtraError(LoggerError, ImportError):
    """A client is not installed. `except ImportError` catches it, and `sglog sync` reports it."""


class AccessError(LoggerError):
    """The service has rejected the login, as with HTTP 401 or 403."""


class RefusedError(Exception):
    """The service will not take this request, however often it is sent."""


@contextlib.contextmanager
def importing_client(service: str, extra: str) -> Iterator[None]:
    """Turn an `ImportError` of the block into one that says how to install sglog's `extra`."""
    try:
        yield
    except ImportError as error:
        raise MissingExtraError(
            f"{error}. {service} needs the extra sglog[{extra}]. In a clone of sglog, run: "
            f'pip install ".[{extra}]"'
        ) from error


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
