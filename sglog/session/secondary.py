"""Logging to a run that another process has open, or that has closed."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sglog._util import ErrorReporter, MissingFileError, describe_error
from sglog.checkpoints import CheckpointManager, Retention, attachments
from sglog.format import Index, Manifest, Status
from sglog.sync import Downloader
from sglog.values import Call, Encoded, ScalarCall, ScalarsCall
from sglog.writer import DeviceScalarPoller, InboxSender


class SecondarySession:
    """Passes calls to the run's `PrimarySession` through files in the run folder.

    It has no threads and no connections, so it is safe in a forked child.
    """

    def __init__(
        self,
        folder: Path,
        run_id: str,
        strict: bool,
        notice: str | None = None,
        *,
        is_lost: bool = False,
    ) -> None:
        """`notice` is a warning for the first call. With `is_lost`, it counts as a failure."""
        self._folder, self._run_id = folder, run_id
        self._sender = InboxSender(folder, run_id)
        self._notice, self._is_lost = notice, is_lost
        self._reporter = ErrorReporter(strict)
        self._attached: dict[str, str | None] = {}
        self.checkpoints = CheckpointManager(folder, None, self, Retention(), hold_versions=False)

    def submit(self, call: Call) -> None:
        """Append a call to the run's inbox, once its scalars have come from their devices."""
        if self._notice:
            report = self._reporter.fail if self._is_lost else self._reporter.warn
            report("notice", self._notice)
        try:
            self._sender.send(DeviceScalarPoller(self._reporter).wait_for(call))
        except OSError as error:
            message = (
                f"process {os.getpid()} cannot write to {self._folder} ({describe_error(error)})"
            )
            self._reporter.fail("disk", f"{message}, and its values are lost until it can.", error)
        self._reporter.raise_pending()

    def submit_number(self, number: ScalarCall) -> None:
        """Submit one scalar."""
        tag, value, axis, step, at = number
        self.submit(Call([(tag, value)], axis, step, at))

    def submit_scalars(self, call: ScalarsCall) -> None:
        """Send a call that has only numbers, as `submit` does."""
        self.submit(call.as_call())

    def save_checkpoint(
        self, name: str | None, state: Any, axis: str | None, step: int | None, blocking: bool
    ) -> None:
        """Save a checkpoint file. It always blocks, as a child may not wait for its threads."""
        self.checkpoints.save(name, state, axis, step, blocking)

    def add_file(self, file_name: object) -> None:
        """Bring a file or folder into the run folder, and record it."""
        if added := attachments.attach(self._folder, file_name, self._attached, self._reporter):
            self._attached[str(added.path)] = added.meta.get("source")
            self.add(str(added.path), added)
        self._reporter.raise_pending()

    def add(self, name: str, file: Encoded) -> None:
        """Record a file that is already in the run folder."""
        self.submit(Call([(name, file)], None, None, time.time()))

    def flush(self, durable: bool = True, media_timeout: float = 0.0) -> None:
        """Do nothing, since each call is in the run folder by the time it returns."""

    def is_recorded(self) -> bool:
        """Whether the process that holds the run has recorded every call so far."""
        return self._sender.is_recorded()

    def upload(self) -> None:
        """Ask the process that holds the run to upload."""
        try:
            self._sender.request_upload()
        except OSError as error:
            self._reporter.fail(
                "upload", f"cannot ask for an upload ({describe_error(error)}).", error
            )
        self._reporter.raise_pending()

    def download(self, name: str) -> Path:
        """Return the run folder's copy of a checkpoint, by the primary session's rules.

        Nothing is fetched, because that takes the primary session's connections.
        """
        manifest, index = Manifest.read(self._folder), self.index()
        if manifest and manifest.id != self._run_id:
            raise MissingFileError(
                f"this logger's run has been set aside, and {self._folder} holds another"
            )
        try:
            return Downloader(self._folder, manifest, index, self._reporter).download(name)
        except MissingFileError as error:
            message = f"{error}, and only the process that has the run open can download"
            raise MissingFileError(message) from None

    def index(self) -> Index:
        """Read the index of what has been recorded so far."""
        return Index.load(self._folder)

    def report(self, failure: Status | None) -> None:
        """Ignore how a trainer ended: the primary session decides the run's status."""

    def before_close(self, callback: Callable[[], None]) -> None:
        """Ignore `callback`, since a secondary session never closes the run."""
