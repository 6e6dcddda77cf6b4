"""Resumes sending from where a service says that it has got to, so that nothing goes twice.

A cursor is text that a backend stores in the service along with what it sends, as in a tag or a
column. It holds sglog's id of the run and a position in the run's records.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Container

from sglog._util import LoggerError
from sglog.backends.base import RunInfo
from sglog.format import Position, Record, journal, layout, with_fallback


def format_cursor(run_id: str, position: Position) -> str:
    """Return the cursor which says that the service holds this run's records up to `position`."""
    return f"{run_id}:{position.segment}:{position.offset}"


def parse_cursor(text: object, run_id: str) -> Position:
    """Return the position in a cursor, or the start if `text` is not a cursor of this run."""
    match = re.fullmatch(rf"{re.escape(run_id)}:(\d+):(\d+)", str(text))
    return Position(int(match[1]), int(match[2])) if match else Position()


def refuse_stale_folder(held: Position, run: RunInfo) -> None:
    """Raise LoggerError if the service holds more of the run than this folder does.

    `sglog sync` would otherwise replace the newer files and status with this folder's.
    """
    path = run.folder / layout.segment_name(held.segment)  # a follower has sent past the start
    if held > run.launch_start and not (path.is_file() and path.stat().st_size >= held.offset):
        raise LoggerError("the run has been continued from another folder, so it is left alone")


class ResumedRecords:
    """Passes on each record past a service's cursor once, wherever the mirror begins to write.

    The mirror goes on from its own position. The service can be ahead of that, after a kill, or
    behind it, if its run is new or on another server. The gap is then read from the run folder.
    """

    def __init__(
        self,
        run: RunInfo,
        held: Position,
        native_kinds: Container[str],
        send: Callable[[Record], None],
    ) -> None:
        """Call `send` for the records past `held`. `native_kinds` are those of the backend."""
        self.end = min(held, run.launch_start)
        """The position up to which the service held the records, or `send` has taken them."""
        self._run, self._native_kinds, self._send = run, native_kinds, send
        self._has_filled_gap = False

    def write(self, record: Record) -> None:
        """Pass on a record from the mirror, after the earlier ones that the service lacks."""
        if not self._has_filled_gap:
            self._fill_gap(min(record.position, self._run.launch_start))
        if record.position > self.end:
            self._send(record)
            self.end = record.position

    def finish(self) -> None:
        """Pass on what is left of earlier launches: the mirror may have had nothing to write."""
        self._fill_gap(self._run.launch_start)

    def _fill_gap(self, until: Position) -> None:
        for record in journal.read(self._run.folder, self.end):
            if record.position > until:
                break
            self._send(with_fallback(record, self._native_kinds, self._run.folder))
            self.end = record.position
        self._has_filled_gap = True
