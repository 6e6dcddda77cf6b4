"""A progress bar for transfers, which appears only on a terminal and only if they take a while."""

from __future__ import annotations

import sys
import threading
import time
from typing import Any

_QUIET_SECONDS = 1.0


class ProgressBar:
    """Counts bytes from any thread. Use it as a context manager, which removes the bar."""

    def __init__(self, description: str, total: int | None = None) -> None:
        self.description, self.total = description, total
        self._count = 0
        self._shown_from = time.monotonic() + _QUIET_SECONDS
        self._lock = threading.Lock()
        self._bar: Any = None

    def __enter__(self) -> ProgressBar:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def add(self, count: int) -> None:
        """Count more bytes as transferred."""
        with self._lock:
            self.move_to(self._count + count)

    def move_to(self, count: int) -> None:
        """Set how many bytes have been transferred. Only one thread may call this."""
        self._count = count
        if self._bar is None and time.monotonic() > self._shown_from and _is_terminal():
            from tqdm import tqdm

            self._bar = tqdm(unit="B", unit_scale=True, leave=False, miniters=0, initial=count)
        if self._bar is not None:
            self._bar.total = max(count, self.total) if self.total else None
            self._bar.set_description_str(f"sglog: {self.description}", refresh=False)
            self._bar.update(count - self._bar.n)


def _is_terminal() -> bool:
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):  # there is none, or it is closed
        return False
