"""A logger's way to its run, from whichever process the logger or a copy of it is in."""

from __future__ import annotations

import dataclasses
import gc
import os
import pickle
import threading
import time
import uuid
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from sglog._util import ErrorReporter, log, sync_command
from sglog.backends import Backend
from sglog.distributed import RankGate
from sglog.format import FolderBusyError, FolderLock, Manifest, is_written_since, layout
from sglog.session.options import Options
from sglog.session.silent_task import SilentTask
from sglog.values import Call, Encoded

if TYPE_CHECKING:  # these load the writer and TensorBoard, which a silent rank never needs
    from sglog.session.primary import PrimarySession
    from sglog.session.secondary import SecondarySession
    from sglog.watching import Watcher

Session: TypeAlias = "PrimarySession | SecondarySession"

# The launches of this process, and of those it was forked from, so that copies can find them.
_launches: dict[str, tuple[int, weakref.ref[PrimarySession]]] = {}
_handles: weakref.WeakSet[SessionRef] = weakref.WeakSet()
_guards: dict[int, threading.Lock] = {}  # by process: a fork could inherit one that is held


@dataclasses.dataclass
class FirstLaunch:
    """What a logger opens its run with. Off the main rank it waits for a copy that is on it."""

    create_backends: Callable[[], Sequence[Backend]]
    further: Sequence[Backend]
    config: Encoded | None
    created_ns: int | None = dataclasses.field(default_factory=time.time_ns)
    """When the logger was made. None in a pickle of the first format."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"created_ns": None, **state})

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "further": list(filter(_can_be_pickled, self.further))}


def _can_be_pickled(backend: Backend) -> bool:
    try:
        return bool(pickle.dumps(backend))
    except Exception:
        log.warning("sglog: %s cannot be pickled, so the logger's copy lacks it", backend.name)
        return False


class SessionRef:
    def __init__(
        self, options: Options, first: FirstLaunch, rebuild: Callable[[Path], Sequence[Backend]]
    ) -> None:
        """`rebuild` makes the backends that a run folder names, for a copy that reopens it."""
        self._options, self._rebuild = options, rebuild
        self._first: FirstLaunch | None = first
        self._run_id = uuid.uuid4().hex[:12]  # unless an earlier run is continued
        self.gate = RankGate(options.main_rank)
        self._owner: PrimarySession | None = None
        self._guest: SecondarySession | None = None
        self._pid = os.getpid()
        self._watcher: Watcher | None = None
        self._silent_task = SilentTask.of(self.gate, options.folder)

    @property
    def folder(self) -> Path:
        return self._options.folder

    def __getstate__(self) -> dict[str, Any]:
        live = dict.fromkeys(["_owner", "_guest", "_watcher", "_silent_task"])
        return {**vars(self), **live}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _silent_task=None)
        if "gate" not in state:  # pickled into a checkpoint before there were gates
            self.gate = RankGate(self._options.main_rank)
        _handles.add(self)

    def open(self, **changes: Any) -> None:
        from sglog.session.primary import PrimarySession

        _close_orphans(self.folder)
        first, options = self._first, dataclasses.replace(self._options, **changes)
        backends = (
            [*first.create_backends(), *first.further] if first else self._rebuild(self.folder)
        )
        self._owner = owner = PrimarySession(options, backends, self._run_id)
        self._run_id, self._first = owner.run_id, None
        _launches[self._run_id] = (os.getpid(), weakref.ref(owner))
        _handles.add(self)
        if first and first.config and first.config.value:
            owner.submit(Call([("training_params", first.config)], None, None, time.time()))

    def owner(self) -> PrimarySession | None:
        """The launch, open or closed, if it is this process's."""
        if self._pid != os.getpid():
            self._pid, self._owner, self._guest = os.getpid(), None, None
        if self._owner is None or not self._owner.is_open:
            pid, launch = _launches.get(self._run_id, (None, None))
            if launch is not None and pid == self._pid:
                self._owner = launch() or self._owner
        return self._owner

    def session(self) -> Session:
        if (owner := self._owner) is not None and owner.is_open:  # it never is after a fork
            return owner
        if (owner := self.owner()) is not None and owner.is_open:
            return owner
        if self._guest is None:
            with _guards.setdefault(self._pid, threading.Lock()):
                owner = self.owner()
                if self._guest is None and not (owner and owner.is_open):
                    self._attach()
        return self._guest or self.session()

    def warn_if_silent_task(self) -> None:
        """On closing: say so if no process has written what this one was asked to log."""
        if self._silent_task is not None:
            self._silent_task.end()

    @property
    def active_watcher(self) -> Watcher | None:
        return self._watcher if self._watcher and self._watcher.pid == os.getpid() else None

    def watcher(self) -> Watcher:
        """Off the main rank it only takes part in collectives."""
        from sglog.watching import Watcher

        if (watcher := self.active_watcher) is None:
            reporter = ErrorReporter(self._options.strict)
            if self.gate.is_main():
                session = self.session()
                watcher = Watcher(
                    lambda call: self.session().submit(call),
                    lambda tag, axis: session.index().last_steps(axis).get(tag),
                    reporter,
                )
                session.before_close(watcher.unwatch)
            else:
                watcher = Watcher(lambda call: None, lambda tag, axis: None, reporter)
            self._watcher = watcher
        return watcher

    def _attach(self) -> None:
        from sglog.session.secondary import SecondarySession

        folder, strict = self._options.folder, self._options.strict
        if self._run_id in _launches:
            is_closed = _launches[self._run_id][0] == self._pid
            notice = (
                "a value was logged after close(). It is kept, and joins the run at the next "
                f"resume or with: {sync_command(folder)}"
            )
            self._guest = SecondarySession(
                folder, self._run_id, strict, notice if is_closed else None
            )
            return
        manifest = Manifest.read(folder)
        is_begun = manifest is not None and manifest.id == self._run_id
        if manifest and not is_begun and self._first is None:
            notice = f"this logger's run has been set aside, and {folder} holds another."
            self._guest = SecondarySession(folder, self._run_id, strict, notice, is_lost=True)
            return
        try:
            if manifest:  # else there is no run to be a guest of
                FolderLock(folder).release()  # before any backend is started in vain
            if is_begun or self._first is None or self._is_begun_by_another_rank(self._first):
                self.open(resumed=True, launch_tensorboard=False)
            else:
                self.open()
        except FolderBusyError:
            if (manifest := manifest or Manifest.read(folder)) is None:
                raise
            self._guest = SecondarySession(folder, manifest.id, strict)

    def _is_begun_by_another_rank(self, first: FirstLaunch) -> bool:
        """Whether the folder's run is this job's, which a silent rank's copy must not set aside."""
        if first.created_ns is None:  # only a later main rank can have been left to begin it
            return self._options.main_rank == 0 and (self.folder / layout.MANIFEST).exists()
        return is_written_since(self.folder, first.created_ns)


def _close_orphans(folder: Path) -> None:
    """An open run that no logger stands for any more would hold its folder until exit."""
    for run_id, (pid, launch) in list(_launches.items()):
        if pid == os.getpid() and (owner := launch()) and owner.is_open and owner.folder == folder:
            gc.collect()
            if not any(handle._run_id == run_id for handle in _handles):
                owner.close("finished")
