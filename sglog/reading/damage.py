"""The warning about skipped parts of a file: one for each file, however damaged it is."""

from __future__ import annotations

from sglog._util import log

_LISTED = 10


def report(url: str, what: str, places: list[int]) -> None:
    """Warn that these places in a file were skipped, if there are any.

    `what` says what the numbers are, such as "line" or "record at byte".
    """
    if places:
        listed = ", ".join(map(str, places[:_LISTED]))
        more = f" and {len(places) - _LISTED} more" if len(places) > _LISTED else ""
        log.warning("sglog: %s: skipped a damaged %s %s%s", url, what, listed, more)
