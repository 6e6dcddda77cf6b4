"""Keeping a store in step with the run folder.

The uploader claims the store, and then three lanes send the files: the records, the small files
and the checkpoints. Meanwhile it moves an earlier run of the name aside. At the end it checks
what the store really holds, before it says that all has arrived.
"""

from __future__ import annotations

import time

from sglog._util import call_within, describe_error, log
from sglog.format import Manifest, layout
from sglog.storage import Store, Version, in_parallel
from sglog.sync import status
from sglog.sync.checkpoint_lane import CheckpointLane
from sglog.sync.file_sender import FileSender
from sglog.sync.lanes import FileLane, RecordLane
from sglog.sync.lease import Lease, TurnOverError
from sglog.sync.local_run import LocalRun
from sglog.sync.upload_requests import Urgency
from sglog.sync.worker import Worker

_RECORDS_FIRST_SECONDS = 5.0
_ANSWER_SECONDS = 5.0
_MOVES_A_BATCH = 16  # fewer than the pool has threads, which the lanes need too
_POLL_SECONDS = 0.01


class Uploader(Worker):
    """Uploads checkpoints as they are saved, and all changed files after a call of `upload`."""

    def __init__(self, store: Store, local: LocalRun, lease: Lease) -> None:
        super().__init__(store.url, local.folder, local.reporter)
        self._local, self._manifest, self._lease = local, local.manifest, lease
        self._made_at = time.monotonic()
        self._is_stepping_aside = False
        self._sender = sender = FileSender(store, local, self._require_turn)
        self._stored = sender.stored
        self._records = RecordLane(sender, self._may_send_manifest, self.upload)
        self._files, self._checkpoints = FileLane(sender), CheckpointLane(sender)
        self._lanes = self._records, self._files, self._checkpoints
        self._is_finishing = self._is_tidy = False
        self._refusal: Exception | None = None

    @property
    def store(self) -> Store:
        """The run's own files in the store: under previous/ if a later run has its name."""
        return self._stored.store

    @property
    def has_stepped_aside(self) -> bool:
        """Whether it will send no more, so that the lease can go to another process.

        Before the store is claimed only a question can be under way, which may hang for long.
        """
        is_sending = any(worker.is_running for worker in (self, *self._lanes))
        return self._is_stepping_aside and not (self._stored.is_claimed and is_sending)

    can_be_replaced = True

    def is_stuck(self, seconds: float) -> bool:
        """Whether the store has been failing, or has not answered at all, for this long."""
        since = min(worker.failing_since for worker in (self, *self._lanes))
        if not self._stored.is_claimed and not self._stored.has_answered:
            since = self._made_at
        return time.monotonic() - since >= seconds

    def step_aside(self) -> None:
        """Stop, and have `has_stepped_aside` say when the uploads that are under way have ended."""
        if not self.stopped and self._lease.is_held():
            self._stored.ledger.save()
        self._is_stepping_aside = True
        self.stop()

    leave = step_aside

    def _require_turn(self) -> None:
        if not self._lease.is_held():
            self.step_aside()
        if self._is_stepping_aside:
            raise TurnOverError(f"another process has taken over {self.name}")

    def holds_this_run(self) -> bool:
        """Whether the store's files are this run's. Raises if it fails, or is silent for long."""
        return self._stored.is_claimed or call_within(_ANSWER_SECONDS, self._stored.holds_this_run)

    def may_hold(self, name: str) -> bool:
        """Whether a checkpoint is in the store, or might be."""
        is_known = self._stored.is_claimed and not self._is_stepping_aside
        is_possible = not is_known or name in self._stored.sizes
        return self._sender.selection.takes_checkpoints and is_possible

    def damaged_checkpoints(self) -> list[str]:
        """Name the stored checkpoints whose local files are all there, but no longer whole."""
        inventory, stored = self._sender.inventory(), self._stored.sizes.copy()
        return [
            item.name
            for item in filter(self._sender.selection.wants, inventory.listed())
            if item.can_vanish and item.last_file in stored and not item.was_whole
            if all(
                (self._folder / name).exists()
                for name in stored
                if layout.containing(name, [item.name])
            )
        ]

    def add_media(self, name: str) -> None:
        """Learn that the writer has put a media file on the disk."""
        self._sender.selection.add_media(name)

    def mark_stored(self, names: list[str]) -> None:
        """Record that these files have just come from the store, so they need not go back."""
        for name in names:
            self._stored.ledger.mark_fetched(name)

    def start(self) -> None:
        for lane in self._lanes:
            lane.start()
        super().start()

    def stop(self) -> None:
        self._sender.is_stopped = True
        for lane in self._lanes:
            lane.stop()
        if not self.stopped and self._sender.requests.is_closing and self._lease.is_held():
            self._stored.ledger.save()
        super().stop()

    def wait_until_started(self, deadline: float) -> None:
        """Wait until the store has this launch's run.json or fails, up to `deadline`."""
        records = self._records
        self.wait_until(lambda: records.is_caught_up or records.error is not None, deadline)

    def on_checkpoint(self) -> None:
        """Learn that a checkpoint has been saved."""
        self._checkpoints.wake()

    def upload(self, urgency: Urgency = Urgency.ASKED) -> None:
        """Ask for all changed files to be sent. A signal handler may call it."""
        if urgency is Urgency.AT_ONCE:
            self._sender.records_first_until = time.monotonic() + _RECORDS_FIRST_SECONDS
        self._sender.requests.add(urgency)
        for lane in self._lanes:
            lane.wake()

    def begin_shutdown(self) -> None:
        self._sender.requests.is_closing = True
        self._sender.progress.restart()
        self.upload(Urgency.AT_ONCE)
        for lane in self._lanes:
            lane.begin_shutdown()
        super().begin_shutdown()

    def finish(self) -> None:
        """Ask for a last upload and a check of the store, after which the thread ends."""
        self.upload()
        self._is_finishing = True
        self.wake()

    def _may_send_manifest(self) -> bool:
        """Whether run.json may go. "finished" follows all other files.

        Any other end follows only the event files, which a resume then takes to be complete: a
        pre-empted job may be killed before its checkpoint has arrived.
        """
        if self._manifest.status == "finished":
            return self._is_finishing and all(lane.is_settled for lane in self._lanes)
        if self._manifest.status != "running":
            return self._files.is_settled
        # A follower may not have seen yet that the job has ended.
        on_disk = Manifest.read(self._folder) if self._local.is_read_only else self._manifest
        return on_disk is not None and on_disk.status == "running"

    def work(self) -> bool:
        try:
            return self._work()
        except Exception as error:
            if not (self._sender.requests.is_closing and self.store.is_refusal(error)):
                raise
            self._refusal = error  # waiting would not change it
            return True

    def _work(self) -> bool:
        if not self._is_tidy:
            self._require_turn()
        if not self._stored.is_claimed:
            self._stored.survey()
            for lane in self._lanes:
                lane.wake()
        self._is_tidy = self._is_tidy or self._tidy_up()
        is_finishing = self._is_finishing
        self.again_in = None if self._is_tidy else 0
        if not self._sender.requests.is_closing:
            return False
        is_caught_up = all(lane.is_caught_up for lane in self._lanes)
        if self._records.is_settled and self._may_send_manifest():
            self._send_manifest()
        if self._is_tidy and not is_caught_up:
            self.again_in = _POLL_SECONDS
        return self._is_tidy and is_caught_up and is_finishing and self._finish()

    def _send_manifest(self) -> None:
        name, stored = layout.MANIFEST, self._stored
        if name in stored.ledger.unsent and stored.may_replace(name) and not self._records.refusal:
            self._sender.send(name)

    def _tidy_up(self) -> bool:
        """Do a little of what earlier runs and kills have left to do. Return True when done."""
        store = self._stored.store
        try:
            if names := store.unmoved()[:_MOVES_A_BATCH]:
                in_parallel(store.vacate, names)
                self._sender.progress.count_step()
                return False
            store.drop_list_if_done()
        except Exception as error:
            if not store.is_refusal(error):
                raise
            message = f"cannot move the earlier run in {store.url} aside ({describe_error(error)})."
            self.reporter.fail(self.name, message, error)
        self._abort_unfinished_uploads()
        return True

    def _abort_unfinished_uploads(self) -> None:
        try:
            if not self._stored.is_ahead:  # the later launch may be uploading right now
                self.store.abort_unfinished_uploads()
        except Exception as error:  # they only take up space, and the next launch tries again
            log.debug("sglog: unfinished uploads stay in %s (%s)", self.name, describe_error(error))

    def _finish(self) -> bool:
        sender = self._sender
        if self._stored.survey() or sender.damaged.repair(
            self._unsent(), sender.progress.count_step
        ):
            self.upload()
            self.again_in = _POLL_SECONDS
            return False
        if self._local.is_read_only and self._manifest.launches[-1].ended is None:
            self._stored.mark_killed()
        self._abort_unfinished_uploads()
        return True

    def _unsent(self) -> dict[str, Version]:
        return self._sender.unsent(self._sender.selection.files(self._sender.inventory()))

    def error_message(self) -> str:
        return f"cannot upload to {self.name}"

    def progress(self) -> object:
        return self._sender.progress.steps

    def transfer(self) -> tuple[int, int]:
        return self._sender.progress.transfer()

    def cause(self) -> str:
        errors = (error for lane in self._lanes for error in (lane.refusal, lane.error))
        if error := self._refusal or self.error or next(filter(None, errors), None):
            return describe_error(error)
        return "not sent" if self.is_done else super().cause()

    def pending(self) -> str | None:
        """Say what has not arrived, or return None."""
        sender, unsent = self._sender, self._unsent()
        is_refused = self._refusal or any(lane.refusal for lane in self._lanes)
        if is_refused or not self.is_done:
            return status.describe_files(unsent) or (None if self.is_done else status.END_OF_RUN)
        damaged = [
            f"{name}, which is damaged: {sender.damaged.damage_of(name)}"
            for name, version in unsent.items()
            if sender.damaged.is_held_back(name, version)
        ]
        known = self._stored.sizes.keys() | self._stored.ledger.versions.keys()
        stored = {name for name in known if name not in self._stored.ledger.unsent}
        changed = status.unsendable_checkpoints(sender.selection, sender.inventory(), stored)
        return "; ".join(filter(None, [*damaged, changed])) or None
