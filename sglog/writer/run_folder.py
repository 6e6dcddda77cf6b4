"""Opening a run folder for writing, in the process that holds its lock."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from pathlib import Path

from sglog._util import ErrorReporter, describe_error
from sglog.checkpoints import Retention
from sglog.format import AppendFile, FolderLock, Index, Manifest, RollingLog, layout
from sglog.writer.checks import BestCheck, Check, MissingMetricCheck, NonFiniteCheck, StallCheck
from sglog.writer.inbox import Inbox
from sglog.writer.outputs import Outputs
from sglog.writer.recorder import Recorder
from sglog.writer.tensorboard import DeferredHistory, EventFile, backfill
from sglog.writer.thread import Writer


class OpenRunFolder:
    """A locked run folder, with its manifest, index, event file and recorder.

    `other_logs` are flushed with the records. With `follows_a_kill`, the event files are first
    given the records that they lack. `deferred` are earlier files that are still only in storage.
    `writer_suffix` is as for `EventFile`. Nothing is recorded until `start`.
    """

    is_read_only = False

    def __init__(
        self,
        folder: Path,
        lock: FolderLock,
        manifest: Manifest,
        reporter: ErrorReporter,
        retention: Retention,
        other_logs: Sequence[AppendFile] = (),
        *,
        follows_a_kill: bool,
        deferred: DeferredHistory | None = None,
        writer_suffix: str | None = None,
    ) -> None:
        self.folder, self.manifest, self.reporter = folder, manifest, reporter
        self.opened_ns = time.time_ns()
        self.index = Index.load(folder)
        to_come = deferred.event_files() if deferred else ()
        self.events = EventFile(folder, self.index, to_come, writer_suffix)
        self.events.projector.to_come = deferred or ()
        if follows_a_kill:
            self._backfill(deferred)
        self._lock, self._retention, self._follows_a_kill = lock, retention, follows_a_kill
        self._manifest_is_due = False
        self.write_manifest()
        is_users_folder = writer_suffix is not None
        outputs = Outputs(
            folder, self.index, self.events, other_logs, reporter, self._restore, is_users_folder
        )
        self.recorder = Recorder(folder, self.index, outputs, retention, reporter)

    @property
    def open_logs(self) -> list[RollingLog]:
        """The journal and the event file."""
        return [self.recorder.journal, self.events]

    def _backfill(self, deferred: DeferredHistory | None) -> None:
        try:
            backfill(self.folder, self.events, deferred)
        except Exception as error:  # a full disk or a damaged record must not stop the launch
            message = (
                f"TensorBoard may lack the last launch's last values ({describe_error(error)})."
            )
            self.reporter.fail("backfill", message, error)

    def start(
        self,
        on_flush: Callable[[], None],
        on_upload: Callable[[], None],
        stall_timeout: float | None = None,
    ) -> Writer:
        """Start the writer thread, which calls both functions, and return it.

        Args:
            on_flush: Called after each flush of the records, at least every tick.
            on_upload: Called when another process has asked for an upload.
            stall_timeout: Seconds without a logging call before an alert.
        """

        def after_flush() -> None:
            if self._manifest_is_due:
                self.write_manifest()
            on_flush()

        inbox = Inbox(self.folder, self.manifest.id, on_upload)
        self._writer = Writer(self.recorder, inbox, self.reporter, after_flush)
        self._writer.start(self._checks(stall_timeout))
        return self._writer

    def _checks(self, stall_timeout: float | None) -> list[Check]:
        recorder, retention = self.recorder, self._retention
        checks: list[Check] = [NonFiniteCheck(recorder, retention.keeps_all)]
        if stall_timeout is not None:
            checks.append(StallCheck(recorder, stall_timeout, self._writer.last_calls))
        # A launch without `best_metric` must not leave the keys of an earlier one to go stale.
        chosen = (retention.best_metric, retention.best_mode) if retention.best_metric else None
        if best := chosen or self.index.best:
            is_due = chosen is not None or self._follows_a_kill
            checks.append(BestCheck(recorder, self.folder, best, is_due))
        if retention.best_metric:
            checks.append(MissingMetricCheck(self.index, retention.best_metric, self.reporter))
        return checks

    def drain(self) -> None:
        """Return when all calls so far are in the folder's files, without syncing the disk."""
        self._writer.flush(durable=False)

    def write_manifest(self) -> None:
        """Write run.json. A failure is reported, and retried after each flush."""
        try:
            self.manifest.write(self.folder)
            self._manifest_is_due = False
        except OSError as error:
            self._manifest_is_due = True
            message = f"cannot write {self.folder / layout.MANIFEST} ({describe_error(error)})."
            self.reporter.fail("manifest", message, error)

    def _restore(self) -> None:
        """Make the folder, its lock and its manifest again after they were deleted."""
        self.folder.mkdir(parents=True, exist_ok=True)
        self._lock.restore()
        self.manifest.write(self.folder)
