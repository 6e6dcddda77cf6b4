"""A follower's turn with one destination of one run, for one launch."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from sglog._util import ErrorReporter, LoggerError, describe_error, log
from sglog.backends import Backend
from sglog.format import Manifest, layout
from sglog.storage import Store
from sglog.sync import status
from sglog.sync.following.job_watch import Job
from sglog.sync.following.plan import Event, EventKind, Plan, Target
from sglog.sync.following.read_only_folder import ReadOnlyRunFolder
from sglog.sync.lease import EXPIRY_SECONDS, Lease, TurnOverError
from sglog.sync.manager import Sender, SyncManager
from sglog.sync.mirror_state import mirror_state_path, read_mirror_state
from sglog.sync.run_store import read_manifest
from sglog.sync.uploader import Uploader

TICK_SECONDS = 1.0
LEAVE_SECONDS = 5.0
"""How long a sender gets to end its present call when the follower is stopped."""
_STUCK_SECONDS = 30.0  # then the job, or another follower, may have better luck
_POLL_SECONDS = 0.05


class Turn:
    """A thread that waits for the lease, sends until the launch is over, and ends the remote run.

    It ends with the launch, so that a requeued job can try the destination itself.
    """

    def __init__(
        self,
        folder: Path,
        target: Target,
        plan: Plan,
        job: Job,
        latest_job: Callable[[], Job | None],
        reporter: ErrorReporter,
    ) -> None:
        """`latest_job` returns the job as it was last seen, and `self.job` is what was acted on."""
        self.target, self.job = target, job
        self.problem: str | None = None
        """Why the destination still lacks something, once the thread has ended."""
        self.is_complete = False
        """Whether the destination then has the whole launch, and its end."""
        self._folder, self._plan, self._reporter = folder, plan, reporter
        self._latest_job = latest_job
        self._lease = Lease(folder, target.name)
        self._sender: Sender | None = None
        self._should_leave = threading.Event()
        self.thread = threading.Thread(target=self._run, name="sglog-turn", daemon=True)

    def leave(self) -> None:
        """Ask for the turn to end soon, and for the remote run to be left as it is."""
        self._should_leave.set()

    def progress(self) -> object:
        """Return a value that changes whenever the sending gets further."""
        return self._sender and self._sender.progress()

    def _job(self) -> Job:
        job = self._latest_job()
        if job is None or job.manifest.id != self.job.manifest.id:
            raise TurnOverError(f"{self._folder} no longer holds the run")
        return job

    def _run(self) -> None:
        try:
            if job := self._wait_for_lease():
                self._send(job)
        except TurnOverError:
            pass
        except Exception as error:  # each backend and store has exceptions of its own
            log.debug("sglog: cannot follow %s", self._folder, exc_info=error)
            cause = (
                str(error) if isinstance(error, LoggerError | ValueError) else describe_error(error)
            )
            self.problem = f"cannot send to {self.target.name}: {cause}"
        finally:
            self._lease.release()

    def _wait_for_lease(self) -> Job | None:
        lease, expiry = self._lease, min(EXPIRY_SECONDS, self._plan.timeout)
        while (job := self._job()).launch == self.job.launch:
            is_jobs_first = job.beat and lease.destination in job.beat.waits_for and not job.is_over
            if (job.beat or job.is_gone) and not is_jobs_first:
                if lease.acquire(job.ended_launches(), expiry):
                    return self._with_latest_manifest(job)
                if lease.holder and lease.holder.launch:
                    lease.request_handover()
            if self._should_leave.wait(TICK_SECONDS):
                break
        return None

    def _with_latest_manifest(self, job: Job) -> Job:
        """Read run.json again: the lease may be free because the job has just closed."""
        manifest = Manifest.read(self._folder)
        if manifest is None or manifest.last_started != job.launch:
            raise TurnOverError(f"{self._folder} has a later launch")
        return replace(job, manifest=manifest)

    def _send(self, job: Job) -> None:
        local = ReadOnlyRunFolder(self._folder, job.manifest, self._reporter, self._plan.flags)
        self.job = job
        if end := job.end_of(job.launch):
            local.end(*end)
        if end and has_everything(local, self.target):  # the one before has finished the work
            self.is_complete = True
            return
        if (place := self.target.connect(local)) is None:
            self.is_complete = end is not None
            return
        name, interval = self.target.name, job.beat.upload_interval if job.beat else None
        if isinstance(place, Backend):
            sync = SyncManager(local, {name: place}, None, {name: self._lease})
        else:
            self._let_later_run_go_first(place, local.manifest)
            sync = SyncManager(local, {}, place, {name: self._lease}, upload_interval=interval)
        (self._sender,) = sync.senders
        self._report("sending", f"sending to {name}")
        try:
            self._follow(local, sync, self._sender)
        finally:
            self._stop_sender(self._sender)
        if local.manifest.status != "running" and self._sender.is_done:
            self.is_complete = not sync.unsynced()
        if self.is_complete:
            self._report_end(local)
        elif self._should_leave.is_set():
            self._report("left", f"no longer sending to {name}")
        elif self._job().launch == job.launch:
            self.problem = "; ".join(line for line, _ in sync.unsynced()) or None

    def _follow(self, local: ReadOnlyRunFolder, sync: SyncManager, sender: Sender) -> None:
        """Return when the sender has ended, or should."""
        launch, uploads, is_ending = local.manifest.last_started, 0, False
        if isinstance(sender, Uploader):
            sync.upload()
        sync.start()
        while sender.busy and not self._should_leave.is_set():
            job = self._job()  # first, so that the records are at least as new
            if job.launch != launch and isinstance(sender, Uploader):
                return  # the next turn sends the files, whoever has it
            if not is_ending:
                if end := job.end_of(launch):
                    local.end(*end)
                    self.job = job if job.launch == launch else self.job
                local.refresh(sync.add_media)
                sync.advance()
                if is_ending := end is not None:
                    sync.begin_finish(local.manifest.status, insist=True)
                    if isinstance(sender, Uploader):
                        sender.finish()
                elif job.beat and job.beat.uploads != uploads:
                    uploads = job.beat.uploads
                    sync.upload()
            if sender.is_stuck(_STUCK_SECONDS if job.launch == launch else 0):
                sender.step_aside()
            self._should_leave.wait(_POLL_SECONDS if is_ending else TICK_SECONDS)

    def _stop_sender(self, sender: Sender) -> None:
        """Let the sender end its present call, so that the next one does not overlap with it."""
        if not sender.is_done:
            sender.leave()
            deadline = time.monotonic() + LEAVE_SECONDS
            while not sender.has_stepped_aside and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
        sender.stop()

    def _let_later_run_go_first(self, store: Store, manifest: Manifest) -> None:
        """If a later run has moved this one to `previous/`, wait until it has done so in storage.

        That move would otherwise overwrite what this turn uploads.
        """
        deadline = time.monotonic() + self._plan.timeout
        while self._folder.parent.name == layout.PREVIOUS and time.monotonic() < deadline:
            stored = read_manifest(store)
            is_taken = stored is not None and stored.id != manifest.id
            if is_taken and store.saved_ns(layout.LEFTOVERS) is None:
                return
            if self._should_leave.wait(TICK_SECONDS):
                raise TurnOverError("the follower is stopping")

    def _report_end(self, local: ReadOnlyRunFolder) -> None:
        name = self.target.name
        state = read_mirror_state(mirror_state_path(self._folder, name))
        rest = " else" if state and (state.refused or state.retry_queue) else ""
        self._report("ended", f"{local.manifest.status}, and {name} has everything{rest}")

    def _report(self, kind: EventKind, message: str) -> None:
        self._plan.report(Event(self._folder, kind, self.target.name, message))


def has_everything(local: ReadOnlyRunFolder, target: Target) -> bool:
    """Whether the folder says that a destination has all of a launch that is over."""
    folder, manifest = local.folder, local.manifest
    if not target.is_store:
        state = read_mirror_state(mirror_state_path(folder, target.name))
        return state is not None and local.is_all_sent(state)
    ledger = status.ledger_of(folder, manifest, target.name)
    knows_end = manifest.launches[-1].ended is not None or ledger.killed_as == manifest.outcome
    return knows_end and status.store_lacks(folder, manifest, local.index, ledger) is None
