"""One run folder under a follower: watching its job, and starting a turn for each destination."""

from __future__ import annotations

import contextlib
import math
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from sglog._util import ErrorReporter, LoggerError, describe_error, log
from sglog.format import layout
from sglog.sync.following.job_watch import Job, JobWatch
from sglog.sync.following.plan import Event, EventKind, Plan, Target
from sglog.sync.following.read_only_folder import ReadOnlyRunFolder
from sglog.sync.following.turn import TICK_SECONDS, Turn, has_everything
from sglog.sync.lease import Lease, TurnOverError

_FIRST_PAUSE_SECONDS = 5.0
_LONGEST_PAUSE_SECONDS = 300.0
_TARGETS_SECONDS = 2.0
_STALL_SECONDS = 10.0


class _NamingReporter(ErrorReporter):
    """Says which run each warning is about."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder = folder

    def warn(self, subject: str, message: str) -> None:
        super().warn(subject, f"{self._folder}: {message}")


@dataclass
class _Retry:
    """When a destination gets its next turn: never, while it has everything."""

    at: float = 0.0
    pause: float = _FIRST_PAUSE_SECONDS

    def back_off(self) -> None:
        self.at = time.monotonic() + self.pause
        self.pause = min(2 * self.pause, _LONGEST_PAUSE_SECONDS)


class FollowedRun:
    """Has a thread while the job lives or a turn is under way, and otherwise costs next to nothing.

    A folder is followed through all the runs that it holds. One that is set aside is found again
    under previous/, as another folder.
    """

    def __init__(self, folder: Path, plan: Plan, is_old_history: bool) -> None:
        """With `is_old_history`, the run goes nowhere that it has not begun to go."""
        self.folder = folder
        self.started_at = -math.inf
        self._plan, self._is_old_history = plan, is_old_history
        self._watch = JobWatch(folder, plan.timeout)
        self._reporter = _NamingReporter(folder)
        self._job: Job | None = None
        self._phase: object = None
        self._turns: dict[str, Turn] = {}
        self._retries: dict[str, _Retry] = {}
        self._stores: list[str] = []
        self._own_retry = _Retry(math.inf)
        self._problems: dict[str | None, str] = {}
        self._signature: object = None
        self._is_waiting_for_room = self._has_room = False
        self._listed_at = self._progressed_at = -math.inf
        self._progress: object = None
        self._should_stop = threading.Event()
        self._thread = threading.Thread()

    @property
    def is_active(self) -> bool:
        return self._thread.is_alive()

    @property
    def is_catching_up(self) -> bool:
        """Whether it is busy with a job that is over. One that has stalled does not count."""
        is_over = self._has_room and (self._job is None or self._job.is_over)
        return (
            self.is_active and is_over and time.monotonic() < self._progressed_at + _STALL_SECONDS
        )

    @property
    def is_waiting_for_room(self) -> bool:
        """Whether its job is over, and it is to be started again with `has_room`."""
        retry_at = min(retry.at for retry in (self._own_retry, *self._retries.copy().values()))
        return not self.is_active and (self._is_waiting_for_room or retry_at <= time.monotonic())

    def has_changed(self) -> bool:
        """Whether a job has written run.json or its heartbeat since the thread ended."""
        return not self.is_active and self._read_signature() != self._signature

    def _read_signature(self) -> object:
        hashes = []
        for name in (layout.MANIFEST, layout.HEARTBEAT):
            with contextlib.suppress(OSError):  # read, since NFS may answer `stat` from its cache
                hashes.append(hash((self.folder / name).read_bytes()))
        return hashes

    def start(self, has_room: bool) -> None:
        """Start the thread. Without `has_room`, it sends only if it finds the job alive."""
        self._has_room, self._is_waiting_for_room = has_room, False
        self.started_at = self._progressed_at = time.monotonic()
        self._thread = threading.Thread(target=self._run, name="sglog-follow", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """Ask the thread and its turns to end."""
        self._should_stop.set()

    def _run(self) -> None:
        self._own_retry.at, self._listed_at = math.inf, -math.inf
        while self._step() and not self._should_stop.wait(TICK_SECONDS):
            continue
        for turn in self._turns.values():
            turn.leave()
        for turn in self._turns.values():
            turn.thread.join()

    def _step(self) -> bool:
        """Look at the job and at the turns. Returns whether there is more to do."""
        try:
            self._collect_turns()
            if not self._turns:
                self._signature = self._read_signature()
            self._note(job := self._watch.look())
            if job is None:
                self._retries.clear()
                return bool(self._turns)
            self._has_room |= job.beat is not None
            if job.is_gone and not self._has_room:
                self._is_waiting_for_room = True
                return False
            self._start_turns(job, is_last_look=job.is_gone and not self._turns)
            return bool(self._turns) or not job.is_gone
        except TurnOverError:  # another run has just taken the folder
            return True
        except Exception as error:  # one broken run must not end the follower
            log.debug("sglog: cannot follow %s", self.folder, exc_info=error)
            is_own = isinstance(error, LoggerError | ValueError)
            self._report_problem(None, str(error) if is_own else describe_error(error))
            self._retries.clear()
            self._own_retry.back_off()
            return bool(self._turns)

    def _note(self, job: Job | None) -> None:
        self._job = job
        if (phase := _phase_of(job)) != self._phase:
            self._phase, self._listed_at = phase, -math.inf
            self._retries.clear()
            if job and job.has_died:
                host = job.manifest.launches[-1].host or "its machine"
                self._report("died", None, f"the job on {host} died without closing the run")

    def _collect_turns(self) -> None:
        if self._job and self._job.is_over:  # not before: a backend may poll its client for this
            progress = [turn.progress() for turn in self._turns.values()]
            if progress != self._progress:
                self._progress, self._progressed_at = progress, time.monotonic()
        for name, turn in list(self._turns.items()):
            if turn.thread.is_alive():
                continue
            del self._turns[name]
            self._listed_at = -math.inf
            if _phase_of(turn.job) != self._phase:
                continue  # what it found no longer holds
            retry = self._retries.setdefault(name, _Retry())
            if turn.is_complete:
                retry.at = math.inf
                self._problems.pop(name, None)
                if not turn.target.is_store:  # storage also keeps the mirrors' positions
                    for store in self._stores:
                        self._retries.pop(store, None)
            else:
                retry.back_off()
                self._report_problem(name, turn.problem)

    def _start_turns(self, job: Job, is_last_look: bool) -> None:
        now = time.monotonic()
        is_due = is_last_look or now - self._listed_at >= _TARGETS_SECONDS
        if not (is_due and (job.beat or job.is_gone)):
            return
        self._listed_at = now
        targets = list(filter(self._is_wanted, self._plan.targets(self.folder, job.manifest)))
        names = {target.name for target in targets}
        self._retries = {name: retry for name, retry in self._retries.items() if name in names}
        self._stores = [target.name for target in targets if target.is_store]
        local = None
        for target in targets:
            retry = self._retries.setdefault(target.name, _Retry())
            if target.name in self._turns or now < retry.at:
                continue
            if end := job.end_of(job.launch):
                if local is None:
                    local = ReadOnlyRunFolder(
                        self.folder, job.manifest, self._reporter, self._plan.flags
                    )
                    local.end(*end)
                if has_everything(local, target):
                    retry.at = math.inf
                    continue
            turn = Turn(self.folder, target, self._plan, job, lambda: self._job, self._reporter)
            self._turns[target.name] = turn
            turn.thread.start()

    def _is_wanted(self, target: Target) -> bool:
        is_unasked = self._is_old_history and target.is_new
        return not is_unasked or Lease(self.folder, target.name).was_ever_taken

    def _report_problem(self, destination: str | None, problem: str | None) -> None:
        if problem and self._problems.get(destination) != problem:
            self._problems[destination] = problem
            self._report("problem", destination, f"{problem}. The follower will try again.")

    def _report(self, kind: EventKind, destination: str | None, message: str) -> None:
        self._plan.report(Event(self.folder, kind, destination, message))


def _phase_of(job: Job | None) -> object:
    """Return a value that changes when a launch begins, ends or dies, or turns out to live."""
    return job and (job.manifest.id, job.launch, job.manifest.status, job.has_died)
