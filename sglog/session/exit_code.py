"""Working out how the program ended, which Python does not tell `atexit` hooks."""

from __future__ import annotations

import _sitebuiltins
import dis
import functools
import sys
import threading
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from types import FrameType
from typing import Any

from sglog.format import Status
from sglog.session.failure import FormattedException
from sglog.session.patches import Patch
from sglog.session.signals import on_main_thread


@dataclass
class _ExitCall:
    """A call of `sys.exit`, `exit` or `quit` on the main thread."""

    status: Status
    top_frame: FrameType  # the main thread's outermost frame
    failure: FormattedException | None
    was_caught: bool = False


_last_call: _ExitCall | None = None


class ExitWatcher:
    """Learns the program's exit code by wrapping `sys.exit`, `exit` and `quit`.

    Watching for exceptions is not enough: launchers such as Hydra turn a crash into `sys.exit(1)`.
    """

    def __init__(self) -> None:
        global _last_call
        _last_call = None
        # multiprocessing catches a child's exception, and leaves only this frame's variable.
        self._bootstrap_frame = next(
            (f for f in _stack() if f.f_code.co_name == "_bootstrap"), None
        )
        # `exit` and `quit` are patched through their class, so that they stay the same objects.
        targets = ((sys, "exit"), (_sitebuiltins.Quitter, "__call__"))
        self._patches = [
            Patch(item, name, _record_exits(getattr(item, name))) for item, name in targets
        ]

    def remove(self) -> None:
        """Restore the original exit functions."""
        while self._patches:
            self._patches.pop().undo()

    def failure(self) -> FormattedException | None:
        """Return the cause of the last exit with an error, unless the program has caught it."""
        return _last_call.failure if _last_call and not _last_call.was_caught else None

    def status(self) -> Status:
        """Return the run status that the exit code implies.

        It is "finished" while the program runs, and if no exit was seen.
        """
        if self._bootstrap_frame is not None and "exitcode" in self._bootstrap_frame.f_locals:
            return status_of(SystemExit(self._bootstrap_frame.f_locals["exitcode"]))
        call = _last_call
        if call is None or call.was_caught or _is_running(call.top_frame):
            return "finished"
        # The program can also have caught the exception, kept it, and run to its end.
        last_instruction = dis.opname[call.top_frame.f_code.co_code[call.top_frame.f_lasti]]
        return "finished" if last_instruction.startswith("RETURN") else call.status


def status_of(error: BaseException) -> Status:
    """Return the status of a run that this exception ends."""
    if isinstance(error, SystemExit):
        # Python prints any other code, 0.0 too, and exits with 1.
        if error.code is None or (isinstance(error.code, int) and error.code == 0):
            return "finished"
    elif isinstance(error, GeneratorExit) or _is_pruning(error):
        return "finished"
    return "interrupted" if _follows_an_interrupt(error) else "failed"


def _is_pruning(error: BaseException) -> bool:
    """Return whether the exception is how Optuna ends a trial early, on purpose."""
    optuna = sys.modules.get("optuna.exceptions")
    return optuna is not None and isinstance(error, optuna.TrialPruned)


def _follows_an_interrupt(error: BaseException | None) -> bool:
    """Return whether the exception is Ctrl-C or a reaction to it.

    click answers Ctrl-C with `sys.exit(1)`, and asyncio by cancelling the main task.
    """
    if "asyncio" in sys.modules and isinstance(error, sys.modules["asyncio"].CancelledError):
        return True
    seen = set()
    while error is not None and id(error) not in seen:
        if isinstance(error, KeyboardInterrupt):
            return True
        seen.add(id(error))
        error = error.__context__
    return False


def uncaught_exception() -> BaseException | None:
    """Return the exception that has ended the program, or None if none has."""
    if hasattr(sys, "ps1"):  # at a prompt it ends a command, not the process
        return None
    # Notebooks and test runners set these too, for an exception that they have caught.
    last_traceback = vars(sys).get("last_traceback")
    if last_traceback is None or last_traceback.tb_frame.f_back is not None:
        return None
    return vars(sys).get("last_value")


class _CatchDetector:
    """Detects that a `SystemExit` was caught, by being freed along with its traceback.

    It is a local variable of a frame in that traceback. If it is freed while the program still
    runs, the exception was caught. Keeping the exception itself would keep every tensor of its
    frames.
    """

    def __init__(self, call: _ExitCall) -> None:
        self._call = call

    def __del__(self) -> None:
        if not sys.is_finalizing() and _is_running(self._call.top_frame):
            self._call.was_caught = True


def _record_exits(original: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap an exit function so that it records each call in `_last_call`."""

    @functools.wraps(original)
    def recording_exit(*args: Any, **kwargs: Any) -> Any:
        global _last_call
        try:
            return original(*args, **kwargs)
        except SystemExit as error:
            if on_main_thread():  # elsewhere it ends only the thread
                status = status_of(error)
                failure = FormattedException.of(error) if status == "failed" else None
                _last_call = _ExitCall(status, _stack()[-1], failure)
                _detector = _CatchDetector(_last_call)
            raise

    return recording_exit


def _is_running(top_frame: FrameType) -> bool:
    return _stack()[-1] is top_frame if on_main_thread() else threading.main_thread().is_alive()


def _stack() -> list[FrameType]:
    """Return the caller's frame and all those above it, the innermost first."""
    return [frame for frame, _ in traceback.walk_stack(sys._getframe(1))]
