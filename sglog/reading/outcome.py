"""Reading a run's alerts and summary, without parsing its other records."""

from __future__ import annotations

import contextlib
import re
from dataclasses import dataclass, field
from typing import Any

import msgspec

from sglog._util import DAMAGE_ERRORS
from sglog.format import (
    Alert,
    IndexSummary,
    Position,
    layout,
    parse_line,
    scan,
    summary_values,
    updated_summary,
)
from sglog.reading.source import Source

# Not anchored, which is many times slower. A match inside another record is not valid JSON.
_LINE = re.compile(rb'\{"kind":"(?:alert|summary)",.*')


@dataclass
class Outcome:
    """A run's alerts, the oldest first, and its summary."""

    alerts: list[Alert] = field(default_factory=list)
    summary: dict[str, Any] = field(default_factory=dict)


def read(source: Source) -> Outcome:
    """Return what the index holds, and what the records past it add. Damaged ones are skipped."""
    outcome, start = _indexed(source) or (Outcome(), Position())
    for block in scan(source, start):
        for line in _LINE.findall(block.data):
            with contextlib.suppress(*DAMAGE_ERRORS, msgspec.ValidationError):
                record = parse_line(line)
                if record["kind"] == "alert":
                    fields = {**record["value"], "time": record["time"]}
                    outcome.alerts.append(msgspec.convert(fields, Alert))
                else:
                    outcome.summary = updated_summary(outcome.summary, record["value"])
    return Outcome(outcome.alerts, summary_values(outcome.summary))


def _indexed(source: Source) -> tuple[Outcome, Position] | None:
    """Return the outcome up to the index's end, and that end. None if no index has all of it."""
    index = IndexSummary.read(source.folder) if source.folder else None
    if index is None or index.summary is None or index.alert_count > len(index.alerts):
        return None
    end = Position(*index.end)
    if end.offset > source.files.get(layout.segment_name(end.segment), -1):
        return None  # it was saved after the run was opened
    return Outcome(msgspec.convert(index.alerts, list[Alert]), index.summary), end
