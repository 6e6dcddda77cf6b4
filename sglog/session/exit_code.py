"""The code that the process is about to exit with, which Python does not tell exit hooks."""

from __future__ import annotations

import dis
import functools
import sys
import threading
import traceback
from types import FrameType
from typing import Any, NoReturn


class ExitCode:
    """Wraps `sys.exit`, because launchers such as Hydra turn every crash into `sys.exit(1)`."""

    def __init__(self) -> None:
        self._call: tuple[Any, FrameType] | None = None
        # multiprocessing catches a child's exception, and leaves only this frame's variable.
        self._child = next((f for f in _stack() if f.f_code.co_name == "_bootstrap"), None)
        original = sys.exit

        @functools.wraps(original)
        def noting_exit(code: Any = None, /) -> NoReturn:
            if threading.current_thread() is threading.main_thread():
                self._call = (code, _stack()[-1])
            original(code)

        sys.exit = noting_exit

    def value(self) -> Any:
        if self._child is not None and "exitcode" in self._child.f_locals:
            return self._child.f_locals["exitcode"]
        if self._call is None:
            return 0
        code, outermost = self._call
        was_caught = dis.opname[outermost.f_code.co_code[outermost.f_lasti]].startswith("RETURN")
        return 0 if was_caught else code


def _stack() -> list[FrameType]:
    return [frame for frame, _ in traceback.walk_stack(sys._getframe())]
