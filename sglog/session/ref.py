"""A logger's way to its run, from whichever process the logger or a copy of it is in."""

from __future__ import annotations

import dataclasses
import gc
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from sglog._util import ErrorReporter, LoggerError, describe_error, log, sync_command
from sglog.backends import Backend
from sglog.checkpoints import CollectiveCheckpoints
from sglog.distributed import RankGate
from sglog.format import FolderBusyError, FolderLock, Manifest, is_written_since, layout, new_run_id
from sglog.session.mistakes import MistakeDetector
from sglog.session.options import Options
from sglog.session.silent_task import SilentTask
from sglog.values import Call, Encoded

if TYPE_CHECKING:  # these load TensorBoard or torch, which a silent rank never needs
    from sglog.session.primary import PrimarySession
    from sglog.session.secondary import SecondarySession
    from sglog.watching import Watcher

Session: TypeAlias = "PrimarySession | SecondarySession"

# By run id: the launches of this process and of those it was forked from, each with its pid.
_launches: dict[str, tuple[int, weakref.ref[PrimarySession]]] = {}
_refs: weakref.WeakSet[SessionRef] = weakref.WeakSet()
_attach_locks: dict[int, threading.Lock] = {}  # by pid: a fork could inherit one that is held


@dataclasses.dataclass
class FirstLaunch:
    """What a logger opens its run with. Off the main rank, it is kept for a copy that is on it."""

    create_backends: Callable[[], Sequence[Backend]]
    backends: Sequence[Backend]
    """Those of the option `backends`."""
    training_params: dict[str, Any] | None
    created_ns: int | None = dataclasses.field(default_factory=time.time_ns)
    """When the logger was made. None if it comes from a pickle of version 1."""


class SessionRef:
    """Finds the session that a logger's calls go to, and opens one where there is none.

    That is the `PrimarySession` in the process that holds the run folder. In a child process, or
    after `close`, it is a `SecondarySession`.
    """

    def __init__(
        self,
        options: Options,
        gate: RankGate,
        first_launch: FirstLaunch | None,
        recorded_backends: Callable[[Path], Sequence[Backend]],
        run_id: str | None = None,
    ) -> None:
        """`run_id` is given for a copy. `recorded_backends` rebuilds those that a folder names."""
        self.options, self.gate, self.first_launch = options, gate, first_launch
        self.folder = Path(options["folder"])
        self.run_id = run_id or new_run_id()  # until an earlier run is continued
        self.close_override: Callable[[], None] | None = None
        """The logger's `close`, if a subclass overrides it. Set it before the run is opened."""
        self.mistakes = MistakeDetector()
        self._recorded_backends = recorded_backends
        self._primary: PrimarySession | None = None
        self._secondary: SecondarySession | None = None
        self._pid = os.getpid()
        self._watcher: Watcher | None = None
        self._collective = CollectiveCheckpoints(self.folder)
        self._silent_task = None if run_id else SilentTask.of(gate, self.folder)
        if run_id:
            _refs.add(self)

    def open(self, options: Options | None = None) -> None:
        """Begin a launch in this process, by default with the logger's own options."""
        from sglog.session.primary import PrimarySession

        _make_way(self.folder)
        if (first := self.first_launch) is not None:
            backends: Sequence[Backend] = [*first.create_backends(), *first.backends]
            first.create_backends, first.backends = tuple, backends  # in case the folder is busy
        else:
            backends = self._recorded_backends(self.folder)
        self._primary = primary = PrimarySession(options or self.options, backends, self.run_id)
        primary.close_override = self.close_override
        self.run_id, self.first_launch = primary.run_id, None
        _launches[self.run_id] = (os.getpid(), weakref.ref(primary))
        _refs.add(self)
        if first and first.training_params:
            config = Encoded("config", first.training_params)
            primary.submit(Call([("training_params", config)], None, None, time.time()))

    def primary(self) -> PrimarySession | None:
        """Return the run's launch, open or closed, if it is this process's."""
        if self._pid != os.getpid():
            self._pid, self._primary, self._secondary = os.getpid(), None, None
        if self._primary is None or not self._primary.is_open:
            pid, launch = _launches.get(self.run_id, (None, None))
            if launch is not None and pid == self._pid:
                self._primary = launch() or self._primary
        return self._primary

    def session(self) -> Session:
        """Return the session to log to. Call it only on the main rank."""
        if (primary := self._primary) is not None and primary.is_open:  # never so after a fork
            return primary
        if (primary := self.primary()) is not None and primary.is_open:
            return primary
        if self._secondary is None:
            with _attach_locks.setdefault(self._pid, threading.Lock()):
                primary = self.primary()
                if self._secondary is None and not (primary and primary.is_open):
                    self._attach()
        return self._secondary or self.session()

    def hold_or_join(self) -> Session:
        """Open the run if no process holds it, even one that has closed, and return the session."""
        if (primary := self.primary()) is None or not primary.is_open:
            self._secondary = None
            _launches.pop(self.run_id, None)
        return self.session()

    def warn_if_silent_task(self) -> None:
        """Warn, at close, if no process has written what this one was asked to log."""
        if self._silent_task is not None:
            self._silent_task.end()

    def collective_checkpoints(self) -> CollectiveCheckpoints:
        """Return this process's side of the calls with `collective=True`, on any rank."""
        if self._collective.pid != os.getpid():  # a forked child has no part in its parent's save
            self._collective = CollectiveCheckpoints(self.folder)
        return self._collective

    @property
    def active_watcher(self) -> Watcher | None:
        """The watcher of models, if `watch` was called in this process."""
        return self._watcher if self._watcher and self._watcher.pid == os.getpid() else None

    def watcher(self) -> Watcher:
        """Return the watcher of models. Off the main rank it only takes part in collectives."""
        from sglog.watching import Watcher

        if (watcher := self.active_watcher) is None:
            reporter = ErrorReporter(self.options["strict"])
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
        """Open the run if no process holds it, and else log to it as a secondary session."""
        from sglog.session.secondary import SecondarySession

        folder, strict = self.folder, self.options["strict"]
        manifest, first = Manifest.read(folder), self.first_launch
        is_begun = manifest is not None and manifest.id == self.run_id
        if manifest and not is_begun and first is None:
            notice = f"this logger's run has been set aside, and {folder} holds another."
            self._secondary = SecondarySession(folder, self.run_id, strict, notice, is_lost=True)
            return
        if self.run_id in _launches:
            is_closed = _launches[self.run_id][0] == self._pid
            notice = (
                "a value was logged after close(). It is kept, and joins the run at the next "
                f"resume or with: {sync_command(folder)}"
            )
            self._secondary = SecondarySession(
                folder, self.run_id, strict, notice if is_closed else None
            )
            return
        try:
            if manifest:  # else there is no run that another process could hold
                FolderLock(folder).release()  # before any backend is started in vain
            if is_begun or first is None or self._is_begun_by_another_rank(first):
                self.open({**self.options, "resumed": True, "launch_tensorboard": False})
            else:
                self.open()
        except FolderBusyError:
            if (manifest := manifest or Manifest.read(folder)) is None:
                raise
            self._secondary = SecondarySession(folder, manifest.id, strict)

    def _is_begun_by_another_rank(self, first: FirstLaunch) -> bool:
        """Whether the folder's run is this job's, which a silent rank's copy must not set aside."""
        if first.created_ns is None:  # only a later main rank can have been left to begin it
            return self.options["main_rank"] == 0 and (self.folder / layout.MANIFEST).exists()
        return is_written_since(self.folder, first.created_ns)


def _make_way(folder: Path) -> None:
    """Close this process's open run in `folder`, if its user can be taken to have done with it.

    That is so if no logger stands for it any more. It is also so at a prompt, where a cell that is
    run again makes the new logger while its variable still holds the old one.
    """
    for run_id, (pid, launch) in list(_launches.items()):
        primary = launch() if pid == os.getpid() else None
        if primary is not None and primary.is_open and primary.folder.resolve() == folder.resolve():
            if hasattr(sys, "ps1"):  # set by Python's own prompt, by IPython and by its kernels
                return _close_for_successor(primary)
            with primary.not_keeping_logger_alive():
                gc.collect()
            if not any(ref.run_id == run_id for ref in _refs):
                primary.close("finished")


def _close_for_successor(primary: PrimarySession) -> None:
    log.warning("sglog: closing the earlier logger of %s, to make way for this one", primary.folder)
    try:
        primary.close_at_exit()
    except LoggerError as error:  # it is closed all the same, and this is not the new one's failure
        log.error("sglog: the earlier logger failed (%s)", describe_error(error))
