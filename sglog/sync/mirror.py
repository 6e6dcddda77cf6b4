"""The loop that writes the records on disk to one backend.

It holds only a position. Following a live run, catching up after an outage and `sglog sync` are
therefore the same thing, and a stuck backend costs no memory.
"""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import msgspec

from sglog._util import LoggerError, safe_join
from sglog.backends import Backend, BusyError, IncompleteRunError, RunInfo, StartOver
from sglog.format import Position, Record, all_files, journal
from sglog.storage import Version, version_of
from sglog.sync.dispatcher import RecordDispatcher, is_outage
from sglog.sync.lease import Lease, TurnOverError
from sglog.sync.local_run import LocalRun
from sglog.sync.mirror_state import MirrorState, mirror_state_path, read_mirror_state
from sglog.sync.status import unsent_records
from sglog.sync.worker import Worker

_RECORDS_A_FLUSH = 2000
_RECORDS_OF_ONE_STEP_A_FLUSH = 20_000  # a step is kept whole: backends make one row of it
_BATCH_SECONDS = 1.0  # each round begins on cold caches, and takes a core from training
_CATCH_UP_SECONDS = 60.0


class Mirror(Worker):
    """The thread that opens one backend, writes each record to it in order, and closes it.

    Its position goes into the run folder as a `MirrorState`, from which a later launch or sync goes
    on. It sends and saves only while this process holds the backend's `Lease`. `work` runs on the
    mirror's thread, and other threads call the other public methods.
    """

    def __init__(
        self,
        name: str,
        backend: Backend,
        run: RunInfo,
        local: LocalRun,
        lease: Lease,
        log_files: Callable[[], list[Path]],
        fetch: Callable[[Path], None],
    ) -> None:
        """`log_files` lists what to upload.

        `fetch` brings back a media file that a resume has so far left in storage.
        """
        super().__init__(name, run.folder, local.reporter)
        self.backend = backend
        self.is_offline = backend.deferred
        """Whether the backend is set to send nothing. It is then fed even without the lease."""
        self.has_stepped_aside = False
        """Whether it will send and save no more, so that the lease can go to another process."""
        self._local, self._lease = local, lease
        self._log_files, self._fetch = log_files, fetch
        self._state_path = mirror_state_path(run.folder, name)
        self._state = state = read_mirror_state(self._state_path)
        self._dispatcher = RecordDispatcher(name, backend, run.folder, state, local.reporter)
        self._run = replace(
            run,
            earlier_options=state.options if state else {},
            catch_up=self._catch_up,
            saved_state=state.state if state else {},
            report_refusal=self._dispatcher.report,
        )
        # How far the records are safe with the backend, written to it, and flushed.
        self._delivered = state.position if state else Position()
        # A state restored from storage can be ahead of the records that came with it.
        self._handed = self._flushed = min(self._delivered, run.launch_start)
        self._end = self._announced = run.launch_start
        self._announced_at = -math.inf
        self._awaited = Position()
        self._scalars_sent_until = Position()  # what `Backend.open` returned
        self._shortfall: str | None = None  # why the closed backend lacks records
        self._is_open = self._was_open = self._is_closed = False
        self._upload_wanted = self._insist = False
        self._uploaded: dict[Path, Version] = {}
        self._status: str | None = None
        self._is_unreachable = self._should_step_aside = self._is_leaving = False

    @property
    def is_followed(self) -> bool:
        """Whether what the backend holds has come from this folder through a follower."""
        if self._local.is_read_only or (self._was_open and not self.is_offline):
            return self._local.is_read_only
        return not self._lease.is_taken or bool(self._state and self._state.is_followed)

    @property
    def can_be_replaced(self) -> bool:
        """Whether a new mirror may use the backend: it has gathered and queued nothing."""
        return self._is_unreachable and self._handed == self._flushed

    def is_stuck(self, seconds: float) -> bool:
        """Whether it has sent nothing for this long, and another process could safely go on."""
        is_failing = self._is_unreachable and time.monotonic() - self.failing_since >= seconds
        return self.is_offline or is_failing

    def stand_by(self) -> None:
        """Instead of `start`, while another process has the lease."""
        try:
            self.backend._stand_by(self._run)
        except Exception as error:
            self._warn(error)

    def step_aside(self) -> None:
        """Ask for `has_stepped_aside` between two attempts, if it is still stuck by then."""
        self._should_step_aside = True
        self.retry_now()

    def leave(self) -> None:
        """Ask for what was written to be flushed, and for the thread to end. The run stays open."""
        self._is_leaving = True
        self.retry_now()

    def advance(self, end: Position) -> None:
        """Announce that the records on disk reach `end`. The thread wakes at most once a second."""
        self._end, now = max(self._end, end), time.monotonic()
        if end != self._announced and now - self._announced_at >= _BATCH_SECONDS:
            self._announced, self._announced_at = end, now
            self.wake()

    def upload(self) -> None:
        """Ask for the event files and logs that have changed to be sent, without waiting."""
        self._upload_wanted = True
        self.wake()

    def finish(self, status: str, insist: bool) -> None:
        """Ask for the rest to be sent and the run to be ended as `status`, without waiting.

        With `insist`, a backend that has never opened is tried again too.
        """
        self._insist = insist
        self._upload_wanted, self._status = True, status
        self.begin_shutdown()

    def wait_until_open(self, deadline: float) -> None:
        """Wait until the backend is open, or fails. Raises its error if it can never open."""
        self.wait_until(lambda: self._is_open, deadline)
        if isinstance(self.error, LoggerError) and not self._is_open:
            self.stop()  # else closing would ask again, and leave that call running
            raise self.error

    def wait_for_hand_over(self, deadline: float) -> None:
        """Wait until the backend has flushed the records on disk, unless it is slow or behind."""
        self.wake()
        is_quick = self._is_open and not self.backend.flush_waits_for_network
        if is_quick and self._flushed >= self._awaited:  # else it is still behind
            self._awaited = end = self._end
            self.wait_until(lambda: self._flushed >= end, deadline)

    def _catch_up(self) -> None:
        """Wait until all that was logged has been written. This is `RunInfo.catch_up`."""
        if self._status is None:  # else this is the backend's own close
            self._local.drain()
            self.upload()
            self.wait_until(
                lambda: self.is_idle and not self._upload_wanted,
                time.monotonic() + _CATCH_UP_SECONDS,
            )

    def work(self) -> bool:
        should_step_aside, self._should_step_aside = self._should_step_aside, False
        if self._is_leaving or (should_step_aside and self._is_unreachable):
            with contextlib.suppress(Exception):  # then the next sender writes those records
                self._flush_the_rest()
            self.has_stepped_aside = True
            return True
        is_unreachable = False  # stored only afterwards, since a retry may hang for long
        try:
            return self._work()
        except TurnOverError:
            self.has_stepped_aside = True
            return True
        except Exception as error:
            is_unreachable = self._may_hand_over_after(error)
            raise
        finally:
            self._is_unreachable = is_unreachable
            self.has_stepped_aside |= should_step_aside and self.is_offline

    def _may_hand_over_after(self, error: Exception) -> bool:
        """Not if a client still holds records, which it would send beside the next sender."""
        if self.is_offline or isinstance(error, BusyError):
            return False
        if not self._was_open:
            return True
        is_idle = self.poll_in is None and self.backend.delivered(self._handed) >= self._handed
        return is_idle and is_outage(error)

    def _require_turn(self) -> None:
        if not self.is_offline:
            self._lease.require()

    def _work(self) -> bool:
        while not self.stopped:
            try:
                return self._round()
            except StartOver:
                self._is_open, self._was_open = False, True
                self._handed = self._flushed = self._delivered = Position()
                self._upload_wanted |= bool(self._uploaded)
                self._uploaded = {}
                self._dispatcher.start_over()
                self._save_state()
        return False

    def _round(self) -> bool:
        """Send what is due. Returns True once the backend is closed."""
        status, upload_wanted = self._status, self._upload_wanted
        self._require_turn()
        if not self._is_open and not self._open(closing=status is not None):
            return True
        self._send()
        if self._is_leaving:
            return False
        if upload_wanted:
            self._upload_files()
        if status is None:
            self.poll_in = self.backend.poll_background_sending()
            self._save_state()
            return False
        self._require_turn()
        self._dispatcher.retry_failed()
        try:
            self.backend.close(status)
        except IncompleteRunError as error:
            self._shortfall = str(error)
        self._is_closed = True
        self._save_state()
        return True

    def _open(self, closing: bool) -> bool:
        """Open the backend. Returns False if it is down at the close, and not worth waiting for."""
        try:
            if not self._state:  # so that `sglog sync` knows of a backend that never answers
                self._save_state()
            held = self.backend.open(self._run)
            self._scalars_sent_until = held if isinstance(held, Position) else Position()
            self._is_open = self._was_open = True
            self._save_state()
        except Exception as error:
            self._save_state()
            is_alive = self._was_open or isinstance(error, BusyError | StartOver)
            if not closing or is_alive or (self._insist and not isinstance(error, LoggerError)):
                raise
            self.error = error  # down for the whole launch: not worth holding up the exit
        return self._is_open

    def _send(self) -> None:
        end = self._end
        if self._handed < end:
            records = journal.read(self._run.folder, self._handed, self._scalars_sent_until)
            count = step = 0
            for record in records:
                if record.position > end:
                    break
                if self.stopped or self._is_leaving:
                    return self._flush_the_rest()
                limit = _RECORDS_OF_ONE_STEP_A_FLUSH if record.step == step else _RECORDS_A_FLUSH
                if count >= limit:
                    self._flush()
                    count = 0
                self._write(record)
                self._handed, count, step = record.position, count + 1, record.step
                if record.kind == "alert":  # saved at once, so that a kill repeats it to nobody
                    self._flush()
            self._handed = end
        return self._flush_the_rest()

    def _flush_the_rest(self) -> None:
        if self._flushed < self._handed:
            self._flush()

    def _write(self, record: Record) -> None:
        if record.path is not None:
            for path in all_files(record):
                self._fetch(path)
        self._dispatcher.write(record, self._handed, self._end)
        backend = self.backend
        holds_version = backend.keeps_checkpoint_versions and "version" in record.meta
        if holds_version and not backend.deletes_checkpoint_versions:
            safe_join(self._run.folder, record.meta["version"]).unlink(missing_ok=True)

    def _flush(self) -> None:
        self._require_turn()
        self.backend.flush()
        self._flushed = self._handed
        self._save_state()

    def _upload_files(self) -> None:
        self._upload_wanted = False
        try:
            versions = {path: version_of(path.stat()) for path in self._log_files()}
            if changed := [path for path in versions if versions[path] != self._uploaded.get(path)]:
                self.backend.upload(changed)
            self._uploaded = versions
        except Exception:
            self._upload_wanted = True
            raise

    def _save_state(self) -> None:
        """Write the `MirrorState`, if it has changed and is this process's to write."""
        if self._is_open and not self.stopped:
            self._delivered = max(self._delivered, self.backend.delivered(self._flushed))
        options = {**self._run.earlier_options, **self.backend.options()}
        closed = self._is_closed and not self.backend.deferred
        own = {**self._run.saved_state, **self.backend.state_for_next_launch()}
        set_aside = self._dispatcher.refused, self._dispatcher.retry_queue
        state = MirrorState(
            *(self.name, self.backend.name, options, self._delivered, closed, own, *set_aside),
            closed_as=self._local.manifest.outcome if closed else "",
            is_followed=self.is_followed,
        )
        is_due = state != self._state or not self._state_path.exists()
        if is_due and not (self.stopped or self.has_stepped_aside) and self._lease.is_held():
            with contextlib.suppress(OSError):  # the writer reports a full disk
                self._with_followers_progress(state).write(self._run.folder)
                self._state = state

    def _with_followers_progress(self, state: MirrorState) -> MirrorState:
        """An offline mirror may have begun while a follower was still sending."""
        saved = read_mirror_state(self._state_path) if self.is_offline else None
        if saved is None or not saved.is_followed:
            return state
        position = max(state.position, saved.position)
        return msgspec.structs.replace(
            saved, options=state.options, state=state.state, position=position, closed=False
        )

    @property
    def longest_stall_at_close(self) -> float:
        return self.backend._longest_stall_at_close

    def error_message(self) -> str:
        return f"{self.name} is not receiving the run"

    def cause(self) -> str:
        if self._shortfall:
            return self._shortfall
        return "offline" if self.backend.deferred else super().cause()

    def progress(self) -> object:
        return self._is_open, self._handed, self.backend.progress()

    def stop(self) -> None:
        was_stopped = self.stopped
        super().stop()
        if not self._is_closed and not was_stopped:
            with contextlib.suppress(Exception):  # what it lacks is reported either way
                self.backend.abandon()

    def pending(self) -> str | None:
        """Say what the backend lacks, or return None."""
        is_closed = self._is_closed and not self.backend.deferred
        return unsent_records(self._run.folder, self._delivered, self._end, is_closed)
