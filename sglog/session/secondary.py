"""Logging to a run that another process has open, or that has closed."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sglog._util import ErrorReporter, MissingFileError, describe_error
from sglog.checkpoints import attachments, saving
from sglog.format import Index, Manifest, Status, layout
from sglog.sync import Downloader
from sglog.values import Call, Encoded, ScalarCall
from sglog.writer import DeviceScalarPoller, InboxSender


class SecondarySession:
    """Has no threads and no connections, so it is safe in a forked child."""

    def __init__(
        self,
        folder: Path,
        run_id: str,
        strict: bool,
        notice: str | None = None,
        *,
        is_lost: bool = False,
    ) -> None:
        """`notice` is given at the first call; `is_lost` makes it a failure, not a warning."""
        self._folder, self._run_id = folder, run_id
        self._sender = InboxSender(folder, run_id)
        self._notice, self._is_lost = notice, is_lost
        self._reporter = ErrorReporter(strict)
        self._attached: dict[str, str | None] = {}

    def submit(self, call: Call) -> None:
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
        tag, value, axis, step, at = number
        self.submit(Call([(tag, value)], axis, step, at))

    def save_checkpoint(
        self, name: str | None, state: Any, axis: str | None, step: int | None, blocking: bool
    ) -> None:
        """Always blocks: a child can end without waiting for its threads."""
        numbered = name is None
        if name is None:
            if step is None:
                step = layout.highest_checkpoint_step(os.listdir(self._folder)) + 1
            name = layout.numbered_checkpoint_name(step)
        saved = saving.save(self._folder, name, state, hold_version=False, numbered=numbered)
        self.submit(Call([(name, saved)], axis, step, time.time()))

    def add_file(self, file_name: object) -> None:
        if added := attachments.attach(self._folder, file_name, self._attached, self._reporter):
            self._attached[str(added.path)] = added.meta.get("source")
            self.add(str(added.path), added)
        self._reporter.raise_pending()

    def add(self, name: str, file: Encoded) -> None:
        self.submit(Call([(name, file)], None, None, time.time()))

    def flush(self) -> None:
        """Each call is in the run folder when it returns."""

    def upload(self) -> None:
        try:
            self._sender.request_upload()
        except OSError as error:
            self._reporter.fail(
                "upload", f"cannot ask for an upload ({describe_error(error)}).", error
            )
        self._reporter.raise_pending()

    def download(self, name: str) -> Path:
        """The run folder's copy, if it is one that the process holding the run would return."""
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
        return Index.load(self._folder)

    def report(self, failure: Status | None) -> None:
        """The status is the owner's to decide, and a child's exception reaches it."""

    def before_close(self, callback: Callable[[], None]) -> None:
        """A guest never closes the run."""
