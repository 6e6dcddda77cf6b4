"""Closing the open runs however the process ends, with the status that fits."""

from __future__ import annotations

import atexit
import functools
import os
import sys
from typing import Any, Protocol

from sglog.run.manifest import Status
from sglog.session.exit_code import ExitCode
from sglog.session.sigterm import SigtermHook
from sglog.trouble import log, reason

_NOT_FAILURES = (GeneratorExit, StopIteration)
_SIGTERM_PATIENCE_SECONDS = 10.0  # whoever sent it will not wait for an outage to end


class Run(Protocol):
    is_open: bool

    def drain(self, patience: float = ...) -> None: ...

    def close(self, status: Status, patience: float = ...) -> None: ...


_open: dict[Run, Ending] = {}
_hook: SigtermHook | None = None
_exit_code: ExitCode | None = None


class Ending:
    """What one run has seen of the way that its process is ending."""

    def __init__(self) -> None:
        self.was_terminated = False
        self.reported: Status | None = None
        # Exceptions from before the run began say nothing about it.
        self._stale = (sys.exc_info()[1], getattr(sys, "last_value", None))

    def status(self, *causes: BaseException | None) -> Status:
        cause = next((c for c in causes if c is not None and c not in self._stale), None)
        if self.was_terminated or isinstance(cause, KeyboardInterrupt):
            return "interrupted"
        if self.reported:
            return self.reported
        if isinstance(cause, SystemExit):
            return "finished" if cause.code in (0, None) else "failed"
        return "finished" if cause is None or isinstance(cause, _NOT_FAILURES) else "failed"


def watch(run: Run) -> Ending:
    global _hook
    _open[run] = ending = Ending()
    _prepare_process(os.getpid())
    # Again for each run: hooks run last first, and this one needs the wandb client alive.
    atexit.unregister(_at_exit)
    atexit.register(_at_exit)
    _hook = _hook or SigtermHook.install(_before_other_handler, _before_dying)
    return ending


def forget(run: Run) -> None:
    global _hook
    _open.pop(run, None)
    if _hook is not None and not _open and _hook.remove():
        _hook = None


def deferring_sigterm() -> Any:
    """A block that SIGTERM waits for."""
    return SigtermHook.deferred(_hook)


@functools.cache
def _prepare_process(pid: int) -> None:
    global _exit_code
    _exit_code = ExitCode()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_after_fork)
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing and multiprocessing.parent_process() is not None:
        from multiprocessing.util import Finalize

        Finalize(None, _at_exit, exitpriority=100)  # such a child skips atexit


def _after_fork() -> None:
    """The runs are the parent's to close."""
    global _hook
    while _open:
        _open.popitem()[0].is_open = False
    if _hook is not None:
        _hook.remove(in_child=True)
        _hook = None


def _at_exit() -> None:
    is_interactive = hasattr(sys, "ps1")  # there an exception ends a command, not the process
    uncaught = None if is_interactive else getattr(sys, "last_value", None)
    exit_call = SystemExit(_exit_code and _exit_code.value())
    for run, ending in list(_open.items()):
        run.drain()  # first, so that a signal that has just come is counted
        _close(run, ending.status(sys.exc_info()[1], uncaught, exit_call))


def _before_other_handler() -> None:
    for run, ending in list(_open.items()):
        ending.was_terminated = True
        run.drain(_SIGTERM_PATIENCE_SECONDS)


def _before_dying() -> None:
    for run in list(_open):
        _close(run, "interrupted", _SIGTERM_PATIENCE_SECONDS)


def _close(run: Run, status: Status, *patience: float) -> None:
    try:
        run.close(status, *patience)
    except Exception as error:  # there is nobody left to catch it
        log.error("sglog: %s", reason(error))
