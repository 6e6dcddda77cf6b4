"""What happens to a failure that must not stop training."""

from __future__ import annotations

import logging
import os
import shlex
import subprocess
from pathlib import Path

from sglog._util.errors import LoggerError

log = logging.getLogger("sglog")


class ErrorReporter:
    """Warns once for each subject. When strict, also keeps failures for the caller's thread."""

    def __init__(self, strict: bool = False) -> None:
        self._strict = strict
        self._warned: set[str] = set()
        self._pending: LoggerError | None = None

    def warn(self, subject: str, message: str) -> None:
        if subject not in self._warned:
            self._warned.add(subject)
            log.warning("sglog: %s", message)

    def fail(self, subject: str, message: str, cause: BaseException | None = None) -> None:
        if cause is not None:
            log.debug("sglog: %s", message, exc_info=cause)
        if self._strict and subject not in self._warned and self._pending is None:
            self._warned.add(subject)
            error = LoggerError(message)
            error.__cause__ = cause
            self._pending = error
        self.warn(subject, message)

    def raise_pending(self) -> None:
        if self._pending is not None:
            error, self._pending = self._pending, None
            raise error


def describe_error(error: BaseException) -> str:
    """An exception on one short line, without secrets."""
    from sglog._util.secrets import mask_text

    text = mask_text(" ".join(str(error).split()))
    return f"{type(error).__name__}: {text[:300]}" if text else type(error).__name__


def sync_command(folder: Path) -> str:
    """The command that sends what a run owes, quoted for this system's shell."""
    quote = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return quote(["sglog", "sync", str(folder)])
