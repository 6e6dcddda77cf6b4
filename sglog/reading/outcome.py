"""Reading a run's alerts and summary, without parsing its other records."""

from __future__ import annotations

import contextlib
import functools
import re
from dataclasses import dataclass, field
from typing import Any

import msgspec

from sglog._util import DAMAGE_ERRORS
from sglog.format import (
    Alert,
    Position,
    parse_line,
    scan,
    summary_values,
    updated_summary,
)
from sglog.reading.source import Source

# Not anchored, which is many times slower. A match inside another record is not valid JSON.
_LINE = re.compile(rb'\{"kind":"(?:alert|summary)",.*')


@dataclass(frozen=True)
class Outcome:
    """A run's alerts, the oldest first, and its summary."""

    alerts: list[Alert] = field(default_factory=list)
    summary: dict[str, Any] = field(default_factory=dict)

    def after(self, line: bytes) -> Outcome:
        """Return the outcome after an alert's or a summary's record. A damaged one is skipped."""
        with contextlib.suppress(*DAMAGE_ERRORS, msgspec.ValidationError):
            record = parse_line(line)
            if record["kind"] == "alert":
                alert = msgspec.convert({**record["value"], "time": record["time"]}, Alert)
                return Outcome([*self.alerts, alert], self.summary)
            changes = summary_values(record["value"])
            return Outcome(self.alerts, updated_summary(self.summary, changes))
        return self


def read(source: Source) -> Outcome:
    """Return what the index holds, and what the records past it add. Damaged ones are skipped."""
    outcome, start = _indexed(source) or (Outcome(), Position())
    for block in scan(source, start):
        outcome = functools.reduce(Outcome.after, _LINE.findall(block.data), outcome)
    return outcome


def _indexed(source: Source) -> tuple[Outcome, Position] | None:
    """Return the outcome up to the index's end, and that end. None if no index has all of it."""
    index = source.index()
    if index is None or index.summary is None or index.alert_count > len(index.alerts):
        return None
    alerts = msgspec.convert(index.alerts, list[Alert])
    return Outcome(alerts, summary_values(index.summary)), Position(*index.end)
