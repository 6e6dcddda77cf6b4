"""Capturing what Python prints to stdout and stderr in the run's console.log."""

from __future__ import annotations

import collections
import contextlib
import os
import sys
import traceback
from pathlib import Path
from typing import Any

from sglog._util.secrets import mask_console_line
from sglog.format import AppendFile, layout
from sglog.session.patches import Patch

_MAX_BACKLOG = 8 * 2**20
_MAX_LINE = 2**20


class ConsoleLog(AppendFile):
    """Copies printed text to console.log, line by line and with secrets masked.

    It patches the `write` method of each stream, because log handlers already hold the stream
    objects. Printing only queues the text, and the writer thread calls `flush` to save it.
    """

    def __init__(self, folder: Path) -> None:
        super().__init__(folder / layout.CONSOLE_LOG)
        # Both tell the streams apart by `id`, so that their lines do not mix.
        self._printed: collections.deque[tuple[int, str]] = collections.deque()
        self._partial_lines: dict[int, str] = {}
        self._patches: list[Patch] = []
        self._pid: int | None = None

    def start(self) -> None:
        """Start capturing `sys.stdout` and `sys.stderr` of this process. Forks are not captured."""
        self._pid = os.getpid()
        self._tee(sys.stdout)
        if sys.stderr is not sys.stdout:
            self._tee(sys.stderr)

    def _tee(self, stream: Any) -> None:
        def write(text: str) -> Any:
            if self._pid == os.getpid() and isinstance(text, str):
                self._printed.append((id(stream), text))
            return original(text)

        with contextlib.suppress(AttributeError):  # no stream, or one that cannot be patched
            original = stream.write
            self._patches.append(Patch(stream, "write", write))

    def add_traceback(self, error: BaseException) -> None:
        """Add the traceback of an exception that Python has yet to print, if capturing is on."""
        if self._pid is not None:
            self._printed.append((0, "".join(traceback.format_exception(error))))

    def stop(self) -> None:
        """Restore the streams, and end any partial lines so that the next `flush` saves them."""
        self._pid = None
        while self._patches:
            self._patches.pop().undo()
        self._printed.extend((stream, "\n") for stream in self._streams_with_partial_line())

    def _streams_with_partial_line(self) -> set[int]:
        last = {
            **self._partial_lines,
            **{stream: text for stream, text in list(self._printed) if text},
        }
        return {stream for stream, text in last.items() if text and not text.endswith("\n")}

    def flush(self) -> None:
        """Write the complete lines printed so far. They are dropped if the backlog is full."""
        for _ in range(len(self._printed)):
            stream, text = self._printed.popleft()
            *lines, rest = (self._partial_lines.get(stream, "") + text).split("\n")
            if len(rest := _last_drawn(rest)) > _MAX_LINE:
                lines, rest = [*lines, rest], ""
            self._partial_lines[stream] = rest
            for line in lines if self.backlog < _MAX_BACKLOG else ():
                shown = mask_console_line(_last_drawn(line).rstrip("\r"))
                self.add(shown.encode(errors="backslashreplace") + b"\n")
        super().flush()


def _last_drawn(line: str) -> str:
    """Return only the last state of a line that a progress bar redrew with carriage returns."""
    return line[line.rstrip("\r").rfind("\r") + 1 :]
