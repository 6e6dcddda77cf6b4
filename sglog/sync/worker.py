"""A background thread that retries its work until it is done or told to stop."""

from __future__ import annotations

import abc
import math
import threading
import time
from collections.abc import Callable
from pathlib import Path

from sglog._util import ErrorReporter, SignalSafeEvent, describe_error, sync_command
from sglog.backends import BusyError

_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 15.0
_LONGEST_PAUSE_AT_CLOSE_SECONDS = 1.0
_BUSY_PAUSE_SECONDS = 1.0  # the least that W&B asks for between requests
_QUIET_BUSY_SECONDS = 120.0


class Worker(abc.ABC):
    """Calls `work` on a thread of its own whenever it is woken, and again after each failure.

    The first failure is reported as a warning. The pause between attempts grows up to 15 s.
    """

    def __init__(self, name: str, folder: Path, reporter: ErrorReporter) -> None:
        self.name = name
        self._folder = folder
        self.reporter = reporter
        self.error: Exception | None = None
        """Why the latest attempt failed."""
        self.again_in: float | None = None
        """Set by `work` to be called again after so many seconds, even if nothing wakes it."""
        self.poll_in: float | None = None
        """As `again_in`, but only to look: the worker counts as idle meanwhile."""
        self.failing_since = math.inf
        """When the attempts began to fail, by `time.monotonic`."""
        self.stopped = self.is_done = self.is_idle = False
        self._is_shutting_down = self._skips_pause = False
        self._wake = SignalSafeEvent()
        self._woken = False
        self._thread = threading.Thread(target=self._loop, name=f"sglog-{name}", daemon=True)

    @abc.abstractmethod
    def work(self) -> bool:
        """Do what is due. Return True when there will never be more."""

    @abc.abstractmethod
    def error_message(self) -> str:
        """Say what is wrong while the work fails."""

    def advice(self) -> str:
        """Tell the user what follows from a failure."""
        return (
            "Training goes on, all is kept in the run folder, and sglog keeps trying. "
            f"To send it later: {sync_command(self._folder)}"
        )

    def progress(self) -> object:
        """Return a value that changes whenever the work gets further."""
        return None

    def cause(self) -> str:
        """Say why the work is not done."""
        if self.error:
            return describe_error(self.error)
        return "not confirmed" if self.is_done else "no progress in time"

    def transfer(self) -> tuple[int, int] | None:
        """Return the bytes sent and the bytes to send, where they are known."""
        return None

    @property
    def longest_stall_at_close(self) -> float:
        """A limit on `close_timeout`, for a destination that is not worth a long wait."""
        return math.inf

    @property
    def busy(self) -> bool:
        """Whether the thread is running, and has not been told to stop."""
        return self._thread.is_alive() and not self.stopped

    @property
    def is_running(self) -> bool:
        """Whether the thread is running, if only to end a call after it was told to stop."""
        return self._thread.is_alive()

    def start(self) -> None:
        """Start the thread, unless it has been started."""
        if self._thread.ident is None:
            self._thread.start()

    def wake(self) -> None:
        """Have `work` called soon. A signal handler may call this."""
        if not self._woken:
            self._woken = True
            self._wake.set()

    def retry_now(self) -> None:
        """As `wake`, and also cut short the pause after a failure."""
        self._skips_pause = True
        self.wake()

    def begin_shutdown(self) -> None:
        """The logger is closing: cut the pauses between attempts short."""
        self._is_shutting_down = True
        self.wake()

    def stop(self) -> None:
        """Start nothing new. A call that is stuck in the network is left behind."""
        self.stopped = True
        self.wake()

    def wait_until(self, condition: Callable[[], bool], deadline: float) -> None:
        """Wait for `condition`, but not for a worker that is failing, nor past `deadline`."""
        while self.busy and not self.error and not condition() and time.monotonic() < deadline:
            time.sleep(0.001)

    def _loop(self) -> None:
        pause, healthy_at = _FIRST_PAUSE_SECONDS, time.monotonic()
        while not self.stopped:
            self._woken = self._skips_pause = False
            began = time.monotonic()
            try:
                if self.work():
                    self.is_done = True
                    return
            except Exception as error:
                is_busy = isinstance(error, BusyError)
                is_quiet = is_busy and time.monotonic() - healthy_at < _QUIET_BUSY_SECONDS
                if not (is_quiet or self._is_shutting_down or self.stopped):  # closing names it
                    self._warn(error)
                self.error, self.failing_since = error, min(self.failing_since, began)
                self._pause(max(pause, _BUSY_PAUSE_SECONDS) if is_busy else pause)
                longest = (
                    _LONGEST_PAUSE_AT_CLOSE_SECONDS
                    if self._is_shutting_down
                    else _LONGEST_PAUSE_SECONDS
                )
                pause = min(2 * pause, longest)
            else:
                self.error, self.failing_since, pause = None, math.inf, _FIRST_PAUSE_SECONDS
                self.is_idle = self.again_in is None
                self._wake.wait(self.poll_in if self.is_idle else self.again_in)
                self.is_idle, healthy_at = False, time.monotonic()

    def _warn(self, error: Exception) -> None:
        message = f"{self.error_message()} ({describe_error(error)}). {self.advice()}"
        self.reporter.fail(self.name, message, error)

    def _pause(self, seconds: float) -> None:
        deadline, was_shutting_down = time.monotonic() + seconds, self._is_shutting_down
        while (
            not (self.stopped or self._skips_pause)
            and self._is_shutting_down == was_shutting_down
            and time.monotonic() < deadline
        ):
            self._wake.wait(0.05)
