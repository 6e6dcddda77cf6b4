"""Saying what was skipped: once for a file, however damaged it is."""

from __future__ import annotations

from sglog._util import log

_LISTED = 10


def report(url: str, what: str, places: list[int]) -> None:
    """`what` comes before the numbers, as in "line" or "record at byte"."""
    if places:
        listed = ", ".join(map(str, places[:_LISTED]))
        more = f" and {len(places) - _LISTED} more" if len(places) > _LISTED else ""
        log.warning("sglog: %s: skipped a damaged %s %s%s", url, what, listed, more)
