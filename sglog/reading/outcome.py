"""Reading a run's alerts and summary, without parsing its other records."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Container
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from sglog._util import DAMAGE_ERRORS
from sglog.format import (
    Alert,
    BestSearch,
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
    best: tuple[str, str] | None = None
    """The `best_metric` and `best_mode` by which the summary's "best/" keys were chosen."""

    def after(self, line: bytes) -> Outcome:
        """Return the outcome after an alert's or a summary's record. A damaged one is skipped."""
        with contextlib.suppress(*DAMAGE_ERRORS, msgspec.ValidationError):
            record = parse_line(line)
            if record["kind"] == "alert":
                alert = msgspec.convert({**record["value"], "time": record["time"]}, Alert)
                return replace(self, alerts=[*self.alerts, alert])
            changes = summary_values(record["value"])
            chosen = record.get("meta", {}).get("best")
            best = msgspec.convert(chosen, tuple[str, str]) if chosen else self.best
            return Outcome(self.alerts, updated_summary(self.summary, changes), best)
        return self

    def summary_after_kill(self, source: Source, curves: Container[str]) -> dict[str, Any]:
        """Return the summary with the best step that closing the run would have recorded.

        `curves` has the names of the run's series.
        """
        if self.best is None:
            return self.summary
        search = BestSearch(*self.best)
        for _ in search.read_on(source):
            continue
        return updated_summary(self.summary, summary_values(search.changes(self.summary, curves)))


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
    return Outcome(alerts, summary_values(index.summary), index.best), Position(*index.end)
