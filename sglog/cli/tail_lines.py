"""What `sglog tail` prints into a pipe or a file: a line for each change, as text or as JSON."""

from __future__ import annotations

import dataclasses
import json
import time
from collections.abc import Iterable, Iterator
from typing import Any

from sglog.cli import output, overview
from sglog.format import Alert
from sglog.reading.live import Progress, Snapshot
from sglog.values import DEFAULT_AXIS


def print_changes(snapshots: Iterable[Snapshot], location: str, as_json: bool) -> None:
    """Print the first snapshot, and then what is new in each of the others."""
    before = None
    for now in snapshots:
        news = _News.between(before, now)
        if before is None or news.is_any(before, now):
            lines = [_json(now, news)] if as_json else _lines(now, news, location)
            print(*lines, sep="\n", flush=True)
        before = now


@dataclasses.dataclass
class _News:
    """What one snapshot has that the one before did not."""

    event: str | None
    values: dict[str, float]
    alerts: tuple[Alert, ...]
    summary: dict[str, Any]

    @classmethod
    def between(cls, before: Snapshot | None, now: Snapshot) -> _News:
        event = None
        if before and before.run_id and now.run_id:
            is_resumed = now.launches > before.launches
            event = "replaced" if now.run_id != before.run_id else "resumed" if is_resumed else None
        old = before if before and before.run_id == now.run_id else Snapshot()
        curves = (item for item in now.curves.items() if item[1] is not old.curves.get(item[0]))
        values = {name: float(curve.values[-1]) for name, curve in curves}
        # By their text, since NaN equals nothing.
        summary = {k: v for k, v in now.summary.items() if repr(v) != repr(old.summary.get(k))}
        return cls(event, values, now.alerts[len(old.alerts) :], summary)

    def is_any(self, before: Snapshot, now: Snapshot) -> bool:
        return any(vars(self).values()) or now.status != before.status


def _lines(now: Snapshot, news: _News, location: str) -> Iterator[str]:
    def line(*parts: str) -> str:
        return output.printable("  ".join([time.strftime("%H:%M:%S"), *filter(None, parts)]))

    if now.status == "waiting":
        yield line(f"waiting for a run in {location}")
        return
    if news.event:
        yield line(f"resumed, launch {now.launches}" if news.event == "resumed" else "a new run")
    for alert in news.alerts:
        yield line(f"{alert.level.upper()} at {output.date(alert.time)}: {alert.title}")
        yield from (f"    {output.printable(text)}" for text in alert.text.splitlines())
    if news.summary:
        yield line("summary", *(f"{k}={overview.brief_text(v)}" for k, v in news.summary.items()))
    values = (f"{name}={output.number(value)}" for name, value in news.values.items())
    yield line(now.status, *progress_texts(now), age_text(now), *values)


def _json(now: Snapshot, news: _News) -> str:
    fields = {
        "time": time.time(),
        "status": now.status,
        "event": news.event,
        "last_logged": now.last_logged,
        "last_steps": {axis: item.step for axis, item in now.progress.items()},
        "steps_per_second": {axis: item.per_second for axis, item in now.progress.items()},
        "last": news.values,
        "summary": news.summary,
        "alerts": [dataclasses.asdict(alert) for alert in news.alerts],
    }
    return json.dumps(output.to_strict_json(fields), allow_nan=False)


def progress_texts(snapshot: Snapshot) -> list[str]:
    """Return the progress on each axis, such as "epoch 9 (41 s each)" and "step 940 (12.3/s)"."""
    return [
        f"{'step' if axis == DEFAULT_AXIS else axis} {item.step}{_speed(item)}"
        for axis, item in snapshot.progress.items()
    ]


def _speed(progress: Progress) -> str:
    if not (speed := progress.per_second):
        return ""
    if speed < 0.5:
        return f" ({output.duration(1 / speed)} each)"
    return f" ({speed:,.0f}/s)" if speed >= 100 else f" ({speed:.1f}/s)"


def age_text(snapshot: Snapshot) -> str:
    """Return how long ago the run last logged a value."""
    logged = snapshot.last_logged
    return "nothing logged" if logged is None else f"logged {output.ago(logged)}"
