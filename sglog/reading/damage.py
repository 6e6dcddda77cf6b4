"""How damage shows, and saying what was skipped: once for a file, however damaged it is."""

from __future__ import annotations

import struct

from sglog.trouble import log

ERRORS = (
    AttributeError,
    LookupError,
    OverflowError,
    RecursionError,
    TypeError,
    ValueError,
    struct.error,
)
"""What JSON of the wrong form or with a field of the wrong type raises when it is used."""
_LISTED = 10


def report(url: str, what: str, places: list[int]) -> None:
    """`what` comes before the numbers, as in "line" or "record at byte"."""
    if places:
        listed = ", ".join(map(str, places[:_LISTED]))
        more = f" and {len(places) - _LISTED} more" if len(places) > _LISTED else ""
        log.warning("sglog: %s: skipped a damaged %s %s%s", url, what, listed, more)
