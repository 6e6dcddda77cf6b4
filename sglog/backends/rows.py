"""Gathers values into rows, one for each step, for a service that takes batches of such rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from sglog.backends.access import RefusedError
from sglog.backends.base import RunInfo
from sglog.backends.halving import send_in_halves
from sglog.format import Record

_MAX_WEIGHT = 2000  # of a batch: one for each number, and for each 256 bytes of anything else


class Row(NamedTuple):
    """Values of one axis and step, by their keys in the service."""

    last: Record
    """The last record in it, whose position can serve as the row's id."""
    values: dict[str, Any]


class RowBatcher:
    """The rows that wait for the next flush.

    A row stays as it is once it has been tried, since it may have arrived although that failed.
    """

    def __init__(self, run: RunInfo, send: Callable[[list[Row]], None]) -> None:
        """`send` is given the first rows of `rows`, or none. It may raise `RefusedError`."""
        self.rows: list[Row] = []
        self._run, self._send = run, send
        self._weight, self._last_row_is_open = 0, False

    def add_number(self, record: Record, key: str, value: object) -> None:
        """Add a number to the last row if that is of the same step, and else to a new one."""
        is_shared = self._fits_last_row(record) and key not in self.rows[-1].values
        values = self.rows.pop().values if is_shared else {}
        values[key] = value
        self.rows.append(Row(record, values))
        self._weight, self._last_row_is_open = self._weight + 1, True

    def add_alone(self, record: Record, values: dict[str, Any]) -> None:
        """Give values that may be large a row of their own, so that a refusal costs no number."""
        self.rows.append(Row(record, values))
        self._weight, self._last_row_is_open = self._weight + 1 + len(str(values)) // 256, False

    def is_too_full_for(self, record: Record) -> bool:
        """Return whether the batch should be sent before this record is added."""
        return self._weight >= _MAX_WEIGHT and not self._fits_last_row(record)

    def send(self) -> None:
        """Send all rows, even if there are none. One that is refused by itself is left out."""
        self._last_row_is_open = False
        send_in_halves(
            self.rows[:], self._send_first, lambda: self._send([]), self._leave_out_first
        )
        self._weight = 0

    def _fits_last_row(self, record: Record) -> bool:
        if not self._last_row_is_open:
            return False
        last = self.rows[-1].last
        return last.step == record.step and last.axis == record.axis

    def _send_first(self, rows: list[Row]) -> None:
        self._send(rows)
        del self.rows[: len(rows)]

    def _leave_out_first(self, row: Row, error: RefusedError) -> None:
        self._run.report_refusal(f"the row with {', '.join(row.values):.100}", error)
        del self.rows[0]
