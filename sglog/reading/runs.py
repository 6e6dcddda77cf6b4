"""The runs of a sweep, as `read_runs` returns them."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, overload

from sglog._util import LoggerError, describe_error, log
from sglog.format import leaves, merged
from sglog.reading import identity
from sglog.reading.run import Run, import_pandas, times_of
from sglog.reading.search import Found, find_runs
from sglog.reading.source import Source
from sglog.storage import in_parallel

if TYPE_CHECKING:
    import pandas as pd  # type: ignore[import-untyped,unused-ignore]

T = TypeVar("T")

READ_ERRORS = (LoggerError, OSError, ValueError)
"""What reading a damaged, vanished or forbidden run can raise."""
REMOTE_RUNS_AT_ONCE = 32
_FIXED_COLUMNS = ("name", "status", "started", "last_logged", "alerts", "location")
_GROUPS = ("config", "summary", "last", "step")


class Runs(Sequence[Run]):
    """The runs under a folder, in the natural order of their names. A slice is a `Runs` too."""

    def __init__(self, runs: Iterable[Run]) -> None:
        self._runs = tuple(runs)

    def __len__(self) -> int:
        return len(self._runs)

    @overload
    def __getitem__(self, index: int) -> Run: ...

    @overload
    def __getitem__(self, index: slice) -> Runs: ...

    def __getitem__(self, index: int | slice) -> Run | Runs:
        return Runs(self._runs[index]) if isinstance(index, slice) else self._runs[index]

    def __repr__(self) -> str:
        names = [repr(run.name) for run in self._runs[:5]] + ["..."] * (len(self) > 5)
        return f"<{len(self)} runs: {', '.join(names)}>" if names else "<0 runs>"

    def to_dataframe(self) -> pd.DataFrame:
        """Return a pandas table with a row for each run.

        A run whose logs cannot be read gets a warning, and a row with the status "unreadable".

        Returns:
            The columns `name`, `status`, `started`, `last_logged` (both in UTC), `alerts` (their
            number) and `location`. Then come `config/<key>` with nested keys joined by "/",
            `summary/<key>`, `last/<tag>` with each scalar's last value, and `step/<axis>` with the
            last step. A cell is missing where a run has no such value.

        Raises:
            ImportError: pandas is not installed.
        """
        pd = import_pandas()
        is_remote = any("://" in run.location for run in self._runs)
        rows = in_parallel(_row, self._runs, REMOTE_RUNS_AT_ONCE if is_remote else 1)
        names = dict.fromkeys(itertools.chain(_FIXED_COLUMNS, *rows))
        ranks = {group: rank for rank, group in enumerate(_GROUPS)}
        order = sorted(names, key=lambda name: ranks.get(name.partition("/")[0], -1))
        table = pd.DataFrame({name: _column([row.get(name) for row in rows]) for name in order})
        for name in ("started", "last_logged"):
            seconds = table[name].astype(float)
            times = pd.to_datetime(seconds, unit="s", utc=True, errors="coerce")
            table[name] = times.dt.round("us")  # a float's further digits are noise
        return table


def read(root: Source, with_previous: bool) -> Runs:
    """Open the runs under `root`. One that cannot be opened is left out, with a warning."""
    found = find_runs(root, with_previous)
    runs, errors = read_each([(item.name, item) for item in found], lambda run: run)
    for error in errors:
        log.warning("sglog: skipped a run (%s)", describe_error(error))
    return Runs(runs)


def read_each(
    named: Iterable[tuple[str, Found]],
    extract: Callable[[Run], T],
    remote_at_once: int = REMOTE_RUNS_AT_ONCE,
) -> tuple[list[T], list[Exception]]:
    """Open each run under its name, and keep only what `extract` returns for it.

    The errors are returned apart, so that one bad run does not hide the others.
    """
    items, errors = list(named), {}
    heartbeats = [identity.watch_heartbeat(found.source) for _, found in items]  # to wait only once

    def read_one(at: int) -> list[T]:
        name, found = items[at]
        try:
            return [extract(Run(found.source, name, found.nested, heartbeat=heartbeats[at]))]
        except READ_ERRORS as error:
            errors[at] = error
            return []

    limit = 1 if all(found.source.folder for _, found in items) else remote_at_once
    results = in_parallel(read_one, range(len(items)), limit)
    return list(itertools.chain(*results)), [errors[at] for at in sorted(errors)]


def flat_config(run: Run) -> dict[str, Any]:
    """Return all of a run's configs as one flat dict, with the keys of TensorBoard's hparams."""
    flat: dict[str, Any] = {}
    for path, value in leaves(merged(run.config)):
        key = "/".join(path)
        # {"a/b": 1} and {"a": {"b": 2}} have the same path.
        keys = itertools.chain([key], (f"{key} ({number})" for number in itertools.count(2)))
        flat[next(free for free in keys if free not in flat)] = value
    return flat


def _row(run: Run) -> dict[str, Any]:
    row = {"name": run.name, "status": run.status, "location": run.location}
    try:
        # What a copy reads is freed with it. Otherwise all of a sweep's records would stay.
        return row | dict(_cells(copy.copy(run)))
    except READ_ERRORS as error:
        log.warning("sglog: cannot read %s (%s)", run.location, describe_error(error))
        return row | {"status": "unreadable"}


def _cells(run: Run) -> Iterator[tuple[str, Any]]:
    groups: list[Mapping[str, Any]]
    groups = [flat_config(run), run.summary, run.last_values, run.last_steps]
    for group, values in zip(_GROUPS, groups, strict=True):
        yield from ((f"{group}/{key}", value) for key, value in values.items())
    yield from zip(("started", "last_logged"), times_of(run), strict=True)
    yield "alerts", len(run.alerts)


def _column(values: list[Any]) -> pd.Series:
    """Choose a type that changes no value. Beside a gap, pandas would round a seed to a float."""
    pd = import_pandas()
    types = {type(value) for value in values if value is not None}
    largest = max((abs(value) for value in values if type(value) is int), default=0)
    if float in types and types <= {int, float} and largest <= 2**53:
        return pd.Series(values, dtype="float64")
    if types == {int} and largest < 2**63:
        return pd.Series(values, dtype="Int64" if None in values else "int64")
    if types == {bool}:
        return pd.Series(values, dtype="boolean" if None in values else "bool")
    return pd.Series(values, dtype=None if types == {str} else object)
