"""Upload lanes: threads that each send one class of files, so that none waits behind another.

A lane holds no queue. Each round compares the folder with the ledger, so the newest version of a
file is the one that goes, and an outage costs no memory. Checkpoints have `checkpoint_lane`.
"""

from __future__ import annotations

import abc
import itertools
import math
import time
from collections.abc import Callable, Iterable, Iterator

from sglog.checkpoints import CheckpointInventory
from sglog.format import layout
from sglog.storage import FileChangedError, Version, in_parallel
from sglog.sync.file_sender import FileSender
from sglog.sync.upload_requests import Urgency
from sglog.sync.worker import Worker

_FILES_A_BATCH = 64
_RETRY_SECONDS = 0.1
_CONFIRM_SECONDS = 5.0


class UploadLane(Worker):
    """The base of the lanes. A subclass lists its files and sends them."""

    def __init__(self, sender: FileSender) -> None:
        super().__init__(sender.stored.store.url, sender.local.folder, sender.local.reporter)
        self._sender = sender
        self.refusal: Exception | None = None
        """Why the lane has given up at the close: the store will not take what is left."""
        self._served = -1  # the number of the last request that was served whole
        self._urgency = Urgency.AUTOMATIC  # of the present round
        self._failure_order: dict[str, int] = {}
        self._failures = itertools.count(1)
        self._has_new_failure = self._is_stuck = False

    @property
    def is_caught_up(self) -> bool:
        """Whether it has done all that was asked of it."""
        return self._served == self._sender.requests.latest

    @property
    def is_settled(self) -> bool:
        """Whether it is caught up, but for files that have failed more than once."""
        return self.is_caught_up or self._is_stuck

    @abc.abstractmethod
    def send_round(self, request: int, everything: bool) -> None:
        """Send what is due, and set `again_in` if something is left for later.

        Unless `everything`, only the files that go without being asked for are due.
        """

    def work(self) -> bool:
        sender, request = self._sender, self._sender.requests.latest
        self.again_in, self._has_new_failure = None, False
        self._urgency = sender.requests.urgency_since(self._served)
        if not sender.stored.is_claimed or self.refusal:
            self._served = request if self.refusal else self._served
            return False
        try:
            sender.stored.require_turn()
            self.send_round(request, everything=request > max(self._served, 0))
        except Exception as error:
            self._is_stuck = sender.requests.is_closing and not self._has_new_failure
            if not (self._is_stuck and sender.stored.store.is_refusal(error)):
                raise
            self.refusal, self.again_in = error, None
        finally:
            if not self.stopped:
                sender.stored.require_turn()
                sender.stored.ledger.save_now_and_then()
        self._is_stuck = False
        if self.again_in is None:
            self._served = request
        return False

    def _due(
        self, files: dict[str, Version], request: int, inventory: CheckpointInventory | None = None
    ) -> dict[str, Version]:
        """Return those of the lane's `files` that are to be sent now.

        `inventory` is needed if there are checkpoints among them.
        """
        sender, due = self._sender, {}
        for name, version in sender.unsent(files).items():
            may_wait = self._urgency is Urgency.AUTOMATIC and not (
                inventory and inventory.owner_of(name)
            )
            if may_wait and sender.waits_to_be_asked_for(name, version):
                continue
            wait = sender.pacing.seconds_to_wait(name, version[0], request, self._urgency)
            if not (wait or sender.damaged.is_held_back(name, version)):
                due[name] = version
            elif 0 < wait < math.inf:
                self._come_back_in(wait)
        sender.progress.expect(due)
        return due

    def _come_back_in(self, seconds: float) -> None:
        self.again_in = seconds if self.again_in is None else min(seconds, self.again_in)

    def _failed_last(self, keys: Iterable[str]) -> list[str]:
        """Order the work so that one file that always fails does not hold up the rest."""
        return sorted(keys, key=lambda key: self._failure_order.get(key, 0))

    def _attempt(self, key: str, send: Callable[[], None]) -> None:
        try:
            send()
        except (FileChangedError, FileNotFoundError):
            self._come_back_in(_RETRY_SECONDS)
        except Exception:
            self._has_new_failure |= key not in self._failure_order
            self._failure_order[key] = next(self._failures)
            raise
        else:
            self._failure_order.pop(key, None)

    def _send_file(self, name: str, request: int) -> None:
        if not self.stopped:
            self._attempt(name, lambda: self._send_now(name, request))

    def _send_now(self, name: str, request: int = 0) -> None:
        self._sender.send(name, request, is_automatic=self._urgency is Urgency.AUTOMATIC)

    def error_message(self) -> str:
        return f"cannot upload to {self.name}"


class RecordLane(UploadLane):
    """Sends the records, and the files that identify the run. Nothing large is ever in its way."""

    def __init__(
        self, sender: FileSender, may_send_manifest: Callable[[], bool], on_loss: Callable[[], None]
    ) -> None:
        """`on_loss` is called when the store turns out to lack what it was sent."""
        super().__init__(sender)
        self._may_send_manifest, self._on_loss = may_send_manifest, on_loss
        self._confirmed_at, self._was_closing = time.monotonic(), False

    def send_round(self, request: int, everything: bool) -> None:
        sender = self._sender
        try:
            if everything:
                self._confirm()
            due = self._due(sender.selection.record_files(everything), request)
            has_manifest = due.pop(layout.MANIFEST, None) is not None
            for name in self._failed_last(due):
                self._send_file(name, request)
            if has_manifest and self._may_send_manifest():
                self._send_file(layout.MANIFEST, request)
        except Exception:
            sender.records_first_until = 0
            raise
        if request == sender.requests.latest:
            sender.records_first_until = 0

    def _confirm(self) -> None:
        """See now and then, and as the run closes, that the store still holds it."""
        is_closing, now = self._sender.requests.is_closing, time.monotonic()
        if now - self._confirmed_at > _CONFIRM_SECONDS or is_closing != self._was_closing:
            if self._sender.stored.confirm():
                self._on_loss()
            self._confirmed_at, self._was_closing = now, is_closing


class FileLane(UploadLane):
    """Sends event files, text logs, media and the user's small files."""

    def __init__(self, sender: FileSender) -> None:
        super().__init__(sender)
        self._surveys = 0

    def send_round(self, request: int, everything: bool) -> None:
        sender = self._sender
        if not everything:
            return
        rescan = sender.requests.is_closing or self._surveys != sender.stored.surveys
        self._surveys = sender.stored.surveys
        files = sender.selection.small_files(sender.inventory(), rescan)
        due = self._due(files, request)
        sender.selection.forget_media(files.keys() - due.keys())
        for number, batch in enumerate(_batches(self._failed_last(due))):
            in_parallel(lambda name: self._send_file(name, request), batch)
            is_in_backlog = number and len(batch) == _FILES_A_BATCH
            if is_in_backlog and request != sender.requests.latest:
                return self._come_back_in(0)  # the event files have waited long enough


def _batches(names: list[str]) -> Iterator[list[str]]:
    """Each event file is a batch by itself: TensorBoard never goes back to an earlier one."""
    for is_events, group in itertools.groupby(names, layout.is_event_file):
        while batch := list(itertools.islice(group, 1 if is_events else _FILES_A_BATCH)):
            yield batch
