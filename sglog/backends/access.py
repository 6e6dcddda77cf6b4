"""Tells rejected credentials from a gateway that turns everyone away for a moment."""

from __future__ import annotations

import time
from collections.abc import Callable

from sglog._util import LoggerError

SHORT_REFUSAL_SECONDS = 2.5  # a 401 or 403 counts only if it is still there after this


def retry_once_if_refused(call: Callable[[], object], refusal: type[LoggerError]) -> None:
    """Call once more after a pause if `refusal` is raised, since a second one ends the job."""
    try:
        call()
    except refusal:
        time.sleep(SHORT_REFUSAL_SECONDS)
        call()
