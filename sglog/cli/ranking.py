"""Choosing the best runs of a sweep, for `sglog plot --top`."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from sglog._util import did_you_mean, metric_names
from sglog.cli import overview
from sglog.format import is_number
from sglog.reading.run import Run

Scores = dict[str, dict[str, float]]
"""By a scalar's name or a summary's key, its "min" and its "max" in one run."""


@dataclass(frozen=True)
class Criterion:
    """What makes a run good: the "min" or the "max" of a metric."""

    mode: str
    metric: str

    def __str__(self) -> str:
        return f"the {'lowest' if self.mode == 'min' else 'highest'} {self.metric}"

    @classmethod
    def of(cls, run: Run) -> Criterion | None:
        """Go by a run's `best_metric` and `best_mode`, if it has logged that metric."""
        metric, mode = run._outcome.best or ("", "")
        return cls(mode, metric) if metric in run.last_values else None

    @classmethod
    def by_name(cls, drawn: Collection[str]) -> Criterion:
        """Go by the first of the drawn scalars that is named like a loss or an accuracy."""
        for name in sorted(drawn, key=metric_names.interest):
            if mode := metric_names.best_mode(name):
                return cls(mode, name)
        example = next(iter(drawn))
        raise ValueError(
            f"--top cannot tell from the name {example!r} whether low or high is good; "
            "add --min METRIC or --max METRIC"
        )

    def best(self, runs: Mapping[str, Scores], count: int) -> list[str]:
        """Return the names of the best runs, the best first. One without a value is never one."""
        known = {metric for scores in runs.values() for metric in scores}
        if self.metric not in known:
            hint = did_you_mean(self.metric, known)
            raise ValueError(f"no run has a value of the scalar or summary {self.metric!r}{hint}")
        values = {n: its[self.metric][self.mode] for n, its in runs.items() if self.metric in its}
        return sorted(values, key=values.__getitem__, reverse=self.mode == "max")[:count]


def scores_of(run: Run) -> Scores:
    """Return all that a run can be ranked by. A scalar wins over a summary of the same name."""
    numbers = ((key, value) for key, value in run.summary.items() if is_number(value))
    scores = {key: {"min": n, "max": n} for key, n in numbers if not math.isnan(n)}
    for name in run.last_values:
        curve = run.scalars(name)
        lowest, highest = overview.point(curve, "min"), overview.point(curve, "max")
        if lowest and highest:
            scores[name] = {"min": lowest["value"], "max": highest["value"]}
    return scores
