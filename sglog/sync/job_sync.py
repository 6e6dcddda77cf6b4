"""Sending a run from its own job, which shares the work with any follower.

The job tries each destination first. It hands over one that it cannot reach when a follower asks,
and takes it back if the follower leaves. Only a thread of its own looks at the leases after the
start, so neither training nor `close()` waits for a follower.
"""

from __future__ import annotations

import contextlib
import math
import threading
import time

from sglog._util import log
from sglog.backends import Backend
from sglog.format import BEAT_SECONDS, Beat, Index, layout
from sglog.storage import Store
from sglog.sync.deferred_files import DeferredFiles
from sglog.sync.lease import Lease
from sglog.sync.manager import Sender, SyncManager
from sglog.sync.mirror import Mirror
from sglog.sync.uploader import Uploader
from sglog.writer import OpenRunFolder

_TICK_SECONDS = 1.0
_STUCK_SECONDS = 3.0  # a shorter failure is no reason to hand over
_TAKE_BACK_SECONDS = 10.0  # for the follower that has asked to take its turn


class JobSync(SyncManager):
    """A `SyncManager` that keeps the job's heartbeat, and takes turns with followers."""

    def __init__(
        self,
        local: OpenRunFolder,
        backends: dict[str, Backend],
        store: Store | None,
        deferred: DeferredFiles | None,
        upload_interval: float | None,
    ) -> None:
        self._open_folder, launches = local, local.manifest.launches
        self._beat = Beat.of_this_process(launches[-1].started)
        self._beat.upload_interval = upload_interval
        self._earlier_launches = {launch.started for launch in launches[:-1]}
        names = [*backends, *([store.url] if store else [])]
        leases = {name: Lease(local.folder, name, self._beat.launch) for name in names}
        self._beat.waits_for = [name for name in names if not self._acquire(leases[name])]
        super().__init__(local, backends, store, leases, deferred, upload_interval)
        self._handed_over: dict[str, float] = {}  # with the time
        self._beaten_at = -math.inf
        self._followed: set[str] = set()  # at the close
        self._is_closing = False
        self._changing_turns, self._done = threading.RLock(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="sglog-heartbeat", daemon=True)
        local.recorder.on_media, local.recorder.is_stored = self.add_media, self._may_hold

    def _may_hold(self, name: str) -> bool:
        return self.uploader is not None and self.uploader.may_hold(name)

    def _acquire(self, lease: Lease) -> bool:
        try:
            return lease.acquire(self._earlier_launches)
        except OSError:  # the writer reports a full disk
            if lease.holder is None:
                lease.take_unrecorded()
            return lease.is_taken

    def start(self) -> None:
        self._write_beat()
        super().start()
        for mirror in self.mirrors:
            if not self._may_start(mirror):
                mirror.stand_by()
        self._thread.start()

    def upload(self) -> None:
        self._beat.uploads += 1
        super().upload()

    def _run(self) -> None:
        while not self._done.wait(_TICK_SECONDS):
            if time.monotonic() - self._beaten_at >= BEAT_SECONDS - _TICK_SECONDS / 2:
                self._write_beat()
            with self._changing_turns:
                for name, lease in self._leases.items():
                    # Python starts no thread once the process is exiting.
                    with contextlib.suppress(OSError, RuntimeError):
                        self._take_turns(self._senders[name], lease)

    def _write_beat(self) -> None:
        self._beaten_at = time.monotonic()
        with contextlib.suppress(OSError):  # the writer reports a full disk
            self._beat.write(self._local.folder / layout.HEARTBEAT)
        self._share_records()

    def _share_records(self) -> None:
        """Open and close the journal, which makes NFS show its new records to other machines."""
        with contextlib.suppress(OSError):  # such as before the first record
            (self._local.folder / self._open_folder.recorder.journal.name).open("r+b").close()

    def _take_turns(self, sender: Sender, lease: Lease) -> None:
        if self._done.is_set():
            return
        lease.restore()
        is_followed = lease.is_followed()  # at each tick, so that the close can tell at once
        if not lease.is_taken:
            self._take_back(sender, lease)
        elif sender.has_stepped_aside:
            self._share_records()
            lease.release()
            self._handed_over[lease.destination] = time.monotonic()
            log.info("sglog: a follower sends the run to %s from here on", lease.destination)
        elif is_followed and sender.is_stuck(_STUCK_SECONDS):
            sender.step_aside()

    def _take_back(self, sender: Sender, lease: Lease) -> None:
        name = lease.destination
        since = time.monotonic() - self._handed_over.get(name, -math.inf)
        if self._is_closing or since < _TAKE_BACK_SECONDS:
            return
        is_offline = isinstance(sender, Mirror) and sender.is_offline
        may_try = name in self._beat.waits_for or (
            sender.has_stepped_aside and sender.can_be_replaced
        )
        if may_try and self._acquire(lease):
            self._beat.waits_for = [other for other in self._beat.waits_for if other != name]
            if is_offline:  # it has been running, and now records its settings for the follower
                sender.wake()
            else:
                self._replace(sender, lease)

    def _replace(self, sender: Sender, lease: Lease) -> None:
        """Start afresh, as a resume does: what a follower has sent is like an earlier launch's."""
        if isinstance(sender, Mirror):
            sender = self._mirror(sender.name, sender.backend, Index.load(self._local.folder))
        else:
            assert self._store is not None
            sender = Uploader(self._store, self._local, lease)
        self._senders[sender.name] = sender
        sender.start()

    def begin_finish(self, status: str, insist: bool = False) -> None:
        with self._changing_turns:
            self._is_closing = True
            for name, lease in self._leases.items():
                with contextlib.suppress(OSError):
                    self._hand_over_at_close(self._senders[name], lease)
            super().begin_finish(status, insist)

    def _hand_over_at_close(self, sender: Sender, lease: Lease) -> None:
        """Leave a failing destination to a waiting follower, since a last try would delay both."""
        is_offline = isinstance(sender, Mirror) and sender.is_offline
        if (
            lease.is_taken
            and not is_offline
            and sender.is_stuck(0)
            and lease.is_handover_requested()
        ):
            sender.step_aside()

    def finish(self, status: str, timeout: float, insist: bool = False) -> None:
        try:
            super().finish(status, timeout, insist)
        finally:
            self._done.set()
            if self._thread.is_alive():
                self._thread.join(_TICK_SECONDS)
            for name, lease in self._leases.items():
                lease.release()
                if lease.is_followed():
                    self._followed.add(name)
            with contextlib.suppress(OSError):
                (self._local.folder / layout.HEARTBEAT).unlink()

    def _is_left_to_another(self, sender: Sender) -> bool:
        return sender.name in self._followed

    def report(self) -> None:
        for name in sorted(self._followed):
            log.info("sglog: a follower sends the rest of the run to %s", name)
        super().report()
