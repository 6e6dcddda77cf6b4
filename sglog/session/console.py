"""A copy of what Python prints, in console.log."""

from __future__ import annotations

import collections
import contextlib
import os
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sglog._util.secrets import mask_console_line
from sglog.format import AppendFile, Record, ScalarPoint, layout
from sglog.session.patches import Patch

_MAX_BACKLOG = 8 * 2**20
_MAX_LINE = 2**20


class ConsoleLog(AppendFile):
    """Replaces the streams' `write`, not the streams: log handlers already hold those."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder / layout.CONSOLE_LOG)
        self._printed: collections.deque[tuple[int, str]] = collections.deque()
        self._partial_lines: dict[int, str] = {}
        self._patches: list[Patch] = []
        self._pid: int | None = None

    def start(self) -> None:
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
        if self._pid is not None:
            self._printed.append((0, "".join(traceback.format_exception(error))))

    def stop(self) -> None:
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

    def write(self, record: Record, data: bytes | None) -> None:
        """Records are not part of this view."""

    def write_points(self, points: Sequence[ScalarPoint]) -> None:
        """Nor are these."""

    def flush(self, durable: bool = False) -> None:
        for _ in range(len(self._printed)):
            stream, text = self._printed.popleft()
            *lines, rest = (self._partial_lines.get(stream, "") + text).split("\n")
            if len(rest := _last_drawn(rest)) > _MAX_LINE:
                lines, rest = [*lines, rest], ""
            self._partial_lines[stream] = rest
            for line in lines if self.backlog < _MAX_BACKLOG else ():
                shown = mask_console_line(_last_drawn(line).rstrip("\r"))
                self.add(shown.encode(errors="backslashreplace") + b"\n")
        super().flush(durable)


def _last_drawn(line: str) -> str:
    """A progress bar redraws its line many times a second. Keep only how it ended."""
    return line[line.rstrip("\r").rfind("\r") + 1 :]
