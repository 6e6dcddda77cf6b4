"""Reporting failures that must not stop training, and the wording that such reports share."""

from __future__ import annotations

import logging
import os
import shlex
import subprocess
from pathlib import Path

from sglog._util.errors import LoggerError

log = logging.getLogger("sglog")


class ErrorReporter:
    """Logs one warning for each subject, however often the problem recurs.

    A subject is any key that identifies a problem, such as "disk". With `strict`, a failure is also
    kept for `raise_pending`, so that one in a background thread reaches the user's thread.
    """

    def __init__(self, strict: bool = False) -> None:
        self._strict = strict
        self._warned: set[str] = set()
        self._pending: LoggerError | None = None

    def warn(self, subject: str, message: str) -> None:
        """Log `message` as a warning, unless this subject has been reported before."""
        if subject not in self._warned:
            self._warned.add(subject)
            log.warning("sglog: %s", message)

    def fail(self, subject: str, message: str, cause: BaseException | None = None) -> None:
        """Report a failure as `warn` does. When strict, also keep it for `raise_pending`.

        One failure is kept at a time. The traceback of `cause` is logged at debug level.
        """
        if cause is not None:
            log.debug("sglog: %s", message, exc_info=cause)
        if self._strict and subject not in self._warned and self._pending is None:
            self._warned.add(subject)
            error = LoggerError(message)
            error.__cause__ = cause
            self._pending = error
        self.warn(subject, message)

    def raise_pending(self) -> None:
        """Raise the failure that `fail` has kept, if any, as a `LoggerError`, and forget it."""
        if self._pending is not None:
            error, self._pending = self._pending, None
            raise error


def describe_error(error: BaseException) -> str:
    """Return an exception's type and message on one short line, with secrets masked."""
    from sglog._util.secrets import mask_text

    text = mask_text(" ".join(str(error).split()))
    return f"{type(error).__name__}: {text[:300]}" if text else type(error).__name__


def sync_command(folder: Path, *flags: str) -> str:
    """Return the command that sends a run's unsynced data, quoted for this system's shell."""
    quote = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return quote(["sglog", "sync", *flags, str(folder)])
