"""Closing the open runs however the process ends, with the status that fits."""

from __future__ import annotations

import atexit
import contextlib
import functools
import math
import os
import sys
from collections.abc import Callable
from typing import Protocol

from sglog._util import describe_error, log
from sglog.format import Status
from sglog.session.exit_code import ExitWatcher, status_of, uncaught_exception
from sglog.session.failure import FormattedException
from sglog.session.signals import SignalHook, on_main_thread

_SIGNAL_TIMEOUT_SECONDS = 10.0  # whoever sent it will not wait for an outage to end


class Closable(Protocol):
    """The part of a `PrimarySession` that the end of the process needs."""

    is_open: bool

    def drain(self, timeout: float = ...) -> None:
        """Write all queued calls to disk, and leave the run open."""

    def limit_wait_for_media(self, seconds: float) -> None:
        """Give up the media that is not encoded this many seconds from now."""

    def close_at_exit(self, timeout: float = ...) -> None:
        """Close the run, giving up on a destination after `timeout` seconds without progress."""


_open: dict[Closable, ExitState] = {}
_hook: SignalHook | None = None
_exit_watcher: ExitWatcher | None = None


class ExitState:
    """What one run has seen of the way that its process is ending."""

    def __init__(self, handles_signals: bool) -> None:
        self.handles_signals = handles_signals
        self.was_terminated = self.is_exiting = False
        self.reported: Status | None = None
        """A failure that a trainer's adapter has reported, since its exception may never arrive."""
        self._reported_failure: FormattedException | None = None
        self._raised: BaseException | None = None
        self._unrelated = sys.exc_info()[1]  # was being handled before the run began
        self._earlier_crash = uncaught_exception()

    def on_with_block(self, raised: BaseException | None) -> None:
        """Note that the logger's `with` block begins, or ends with the exception `raised`.

        If that is None, an exception that is being handled belongs to the surrounding code.
        """
        self._raised, self._unrelated = raised, sys.exc_info()[1]

    def report(self, status: Status | None) -> None:
        """Note how a trainer has ended, and the exception that it is handling, if any."""
        error = self.exception() if status == "failed" else None
        self.reported = status
        self._reported_failure = None if error is None else FormattedException.of(error)

    def failure(self, exception: BaseException | None) -> FormattedException | None:
        """Return what a failed run has failed of, if known, given the result of `exception()`."""
        if exception is None and uncaught_exception() is not self._earlier_crash:
            exception = uncaught_exception()
        if exception is not None and status_of(exception) == "failed":
            return FormattedException.of(exception)
        return self._reported_failure or (_exit_watcher.failure() if _exit_watcher else None)

    def exception(self) -> BaseException | None:
        """Return the exception that the run is being closed for, if Python has yet to print it."""
        if self._raised is not None:
            return self._raised
        handled = sys.exc_info()[1]
        ends_a_loop = isinstance(handled, StopIteration) and not self.is_exiting
        return None if handled is self._unrelated or ends_a_loop else handled

    def status(self, exception: BaseException | None) -> Status:
        """Return the status to close with, given the result of `exception()`."""
        if exception is None and uncaught_exception() is not self._earlier_crash:
            exception = uncaught_exception()
        if exception is not None:
            status = status_of(exception)
        else:
            status = _exit_watcher.status() if _exit_watcher else "finished"
        if self.was_terminated or status == "interrupted":
            return "interrupted"
        return self.reported or status

    def release_exceptions(self) -> None:
        """Drop the references to exceptions, whose frames can keep a model in memory."""
        self._raised = self._unrelated = self._earlier_crash = None


def watch(run: Closable, handle_signals: bool) -> ExitState:
    """Close `run` when the process ends, unless `forget` comes first."""
    global _hook, _exit_watcher
    _open[run] = exit_state = ExitState(handle_signals)
    _prepare_process(os.getpid())
    _exit_watcher = _exit_watcher or ExitWatcher()
    # Again for each run: hooks run last first, and this one needs the wandb client alive.
    atexit.unregister(_at_exit)
    atexit.register(_at_exit)
    if handle_signals and on_main_thread():
        _hook = _hook or SignalHook(_before_other_handler, _before_fatal_signal, _begin_shutdown)
        _hook.install()
    return exit_state


def forget(run: Closable) -> None:
    """Stop watching a run that has closed, and remove the hooks that no other run needs."""
    if exit_state := _open.pop(run, None):
        exit_state.release_exceptions()
    # Python lets no other thread set a handler. Until the main thread does, ours only pass on.
    if on_main_thread() and not any(
        exit_state.handles_signals for exit_state in list(_open.values())
    ):
        _remove_hook()
    if not _open:
        _remove_exit_watcher()


def deferring_signals() -> contextlib.AbstractContextManager[None]:
    """Return a context manager that holds back a fatal signal until its block ends."""
    return _hook.deferred() if _hook else contextlib.nullcontext()


def _remove_hook() -> None:
    global _hook
    hook, _hook = _hook, None
    if hook is not None:
        hook.remove()


def _remove_exit_watcher() -> None:
    global _exit_watcher
    watcher, _exit_watcher = _exit_watcher, None
    if watcher is not None:
        watcher.remove()


@functools.cache
def _prepare_process(pid: int) -> None:
    """Register the hooks for forks and for a multiprocessing child's exit, once a process."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_after_fork)
    _call_as_child_exits(_at_exit)


def call_at_exit(hook: Callable[[], None]) -> None:
    """Have `hook` called as this process ends, whether or not multiprocessing started it."""
    atexit.register(hook)
    _call_as_child_exits(hook)


def _call_as_child_exits(hook: Callable[[], None]) -> None:
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing and multiprocessing.parent_process() is not None:
        from multiprocessing.util import Finalize

        Finalize(None, hook, exitpriority=100)  # such a child skips atexit


def _after_fork() -> None:
    """In a forked child, drop the open runs and the hooks: closing is up to the parent."""
    while _open:
        _open.popitem()[0].is_open = False
    _remove_hook()
    _remove_exit_watcher()


def _at_exit() -> None:
    """Close each open run as the interpreter exits."""
    for run, exit_state in list(_open.items()):
        exit_state.is_exiting = True
        run.drain()  # first, so that a signal that has just come is counted
        _close(run)


def _begin_shutdown() -> None:
    """Start the clock for slow media, because a fatal signal has come."""
    for run in list(_open):
        run.limit_wait_for_media(_SIGNAL_TIMEOUT_SECONDS)


def _before_other_handler() -> None:
    """Put the runs on disk before the program's own signal handler, which may never return."""
    for run, exit_state in list(_open.items()):
        exit_state.was_terminated = True
        run.drain(_SIGNAL_TIMEOUT_SECONDS)


def _before_fatal_signal() -> None:
    """Close the runs before a signal that has no other handler ends the process."""
    for run, exit_state in list(_open.items()):
        exit_state.was_terminated = True
        _close(run, _SIGNAL_TIMEOUT_SECONDS)


def _close(run: Closable, timeout: float = math.inf) -> None:
    try:
        run.close_at_exit(timeout)
    except Exception as error:  # there is nobody left to catch it
        log.error("sglog: %s", describe_error(error))
