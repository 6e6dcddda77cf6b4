"""Runs a service's client in helper processes, for a client that changes whatever imports it.

A helper reads pickled calls from its standard input, and ends when that closes. It therefore ends
with the process that started it, even after a kill. All runs of a process share a few helpers.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import importlib
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from typing import Any

from sglog._util import LoggerError, describe_error
from sglog.backends.access import RefusedError
from sglog.backends.base import BusyError

_MAX_HELPERS = 4
# Ctrl-C and a scheduler signal a job's every process, and the run is sent after that.
_PROGRAM = f"""
import sys
sys.path[:] = filter(None, sys.path)  # a file in the current folder must not hide a module
import signal
for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2"):
    if hasattr(signal, name):
        signal.signal(getattr(signal, name), signal.SIG_IGN)
from {__name__} import serve
serve()
"""
_KEPT_ERRORS = (LoggerError, RefusedError, BusyError, FileNotFoundError, ImportError)

_Helper = subprocess.Popen[bytes]


class ClientProcess:
    """Calls the functions of one module in a helper process. Any thread may use it."""

    def __init__(self, module: str, env: Mapping[str, str]) -> None:
        """The helper gets the variables `env`, and is shared only with callers whose own agree."""
        self.furthest = 0
        """The highest `report_progress` so far: a retry gets further only once it passes that."""
        self._module = module
        self._env = {**env, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        self._settings = module, self._env
        self._busy: set[_Helper] = set()

    def call(self, function: str, *arguments: object) -> Any:
        """Return the function's result, or raise its error.

        sglog's own errors, `FileNotFoundError` and `ImportError` keep their types. Any other
        becomes a `ConnectionError`, as does the helper's death. The next call starts a new helper.
        """
        with self._helper() as helper:
            assert helper.stdin and helper.stdout
            try:
                helper.stdin.write(pickle.dumps((self._module, function, arguments)))
                helper.stdin.flush()
                while isinstance(answer := pickle.load(helper.stdout), int):
                    self.furthest = max(self.furthest, answer)
            except (EOFError, OSError, pickle.UnpicklingError):
                raise ConnectionError("the process with the service's client has ended") from None
            result, error = answer
            if isinstance(error, LoggerError | ImportError):
                raise error  # ends the helper, so that the next one reads the settings anew
        if error:
            raise error
        return result

    def abandon(self) -> None:
        """End the calls that are under way."""
        for helper in list(self._busy):
            helper.kill()

    @contextlib.contextmanager
    def _helper(self) -> Iterator[_Helper]:
        pool = _pool(os.getpid())  # a forked child must not write to its parent's helpers
        with pool.slots:
            helper = pool.take(self._settings) or subprocess.Popen(
                [sys.executable, "-c", _PROGRAM],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=self._env,
            )
            self._busy.add(helper)
            try:
                yield helper
            except BaseException:
                _end(helper)
                raise
            finally:
                self._busy.discard(helper)
            pool.give_back(self._settings, helper)


class _Pool:
    """The helpers that wait for a call, each with the settings that it was started with."""

    def __init__(self) -> None:
        self.slots = threading.Semaphore(_MAX_HELPERS)
        self._idle: collections.deque[tuple[object, _Helper]] = collections.deque()
        self._lock = threading.Lock()

    def take(self, settings: object) -> _Helper | None:
        with self._lock:
            for entry in reversed(self._idle):
                if entry[0] == settings and entry[1].poll() is None:
                    self._idle.remove(entry)
                    return entry[1]
        return None

    def give_back(self, settings: object, helper: _Helper) -> None:
        with self._lock:
            self._idle.append((settings, helper))
            if len(self._idle) > _MAX_HELPERS:
                _end(self._idle.popleft()[1])


@functools.cache
def _pool(pid: int) -> _Pool:
    return _Pool()


def _end(helper: _Helper) -> None:
    with contextlib.suppress(OSError), helper:  # which closes its pipes, and waits for it
        helper.kill()


# The rest runs in the helper.

_answers = -1  # the pipe's descriptor
_reported_at = 0.0


def serve() -> None:
    """Answer calls until the standard input closes."""
    global _answers
    _answers = os.dup(1)
    os.dup2(2, 1)  # what the client prints must not be taken for an answer
    with open(_answers, "wb") as pipe, contextlib.suppress(EOFError):
        while True:
            pipe.write(pickle.dumps(_answer(*pickle.load(sys.stdin.buffer))))
            pipe.flush()


def _answer(module: str, function: str, arguments: tuple[object, ...]) -> tuple[Any, Any]:
    try:
        return getattr(importlib.import_module(module), function)(*arguments), None
    except _KEPT_ERRORS as error:
        return None, error
    except Exception as error:  # unpickling one of the client's own would import the client
        return None, ConnectionError(describe_error(error).removeprefix("ConnectionError: "))


def report_progress(offset: int) -> None:
    """Tell the caller, at most twice a second, how far the current call has got."""
    global _reported_at
    if time.monotonic() - _reported_at > 0.5:
        _reported_at = time.monotonic()
        os.write(_answers, pickle.dumps(offset))
