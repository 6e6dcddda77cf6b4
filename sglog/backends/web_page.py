"""The link that a backend adds to its logger's display in a notebook."""

from __future__ import annotations

from typing import Protocol, runtime_checkable


@runtime_checkable
class HasWebPage(Protocol):
    """A backend whose service shows each run on a page."""

    def web_page(self) -> str | None:
        """Return the run's URL, or None while it has none. It must not wait or ask a server."""
