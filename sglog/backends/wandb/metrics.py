"""A run's metric definitions, which tell W&B what to plot each key against.

sglog defines each of its keys on its axis. What the user defines comes first. A resume replaces
all definitions with those of the new launch, so the earlier ones are made again.
"""

from __future__ import annotations

import contextlib
import functools
import threading
import time
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from sglog._util import log
from sglog.backends.wandb import internals
from sglog.backends.wandb.internals import ClientRun

# The client encodes all definitions anew for each one that it is given, which takes quadratic
# time. Past the first limit they are set all at once, and where that fails, up to the second.
_MAX_ONE_BY_ONE = 200
_MAX_WITHOUT_TABLE = 2000
_TABLE_SECONDS = 5.0  # between two whole tables, unless it has doubled

# How a run's config holds a definition: by the field numbers of the client's MetricRecord.
_NAME, _GLOB, _STEP_INDEX, _OPTIONS, _SUMMARY = "1", "2", "5", "6", "7"
_STEP_SYNC, _HIDDEN, _DEFINED = 1, 2, 3
_SUMMARIES = {"min": 1, "max": 2, "mean": 3, "last": 5, "none": 6, "first": 8}


class Name(NamedTuple):
    """A defined name, in which a plain dot means nesting. A glob ends with *."""

    text: str
    is_glob: bool = False


class Definition(NamedTuple):
    """The arguments of `run.define_metric`."""

    step_metric: str | None = None
    step_sync: bool = False
    hidden: bool = False
    summary: tuple[str, ...] = ()

    def merged(self, later: Definition) -> Definition:
        """Return what the client makes of this definition and a later one of the same name."""
        return Definition(
            later.step_metric or self.step_metric,
            later.step_sync or self.step_sync,
            later.hidden or self.hidden,
            tuple(sorted({*self.summary, *later.summary})),
        )


Table = dict[Name, Definition]
_plotted_against = functools.cache(Definition)


def escaped(key: str) -> str:
    """Return the defined name of a key that is not nested, such as `mAP@0.50`."""
    return key.replace(".", "\\.")


class MetricDefinitions:
    """The definitions of one logger, through every client run that it opens. Thread-safe."""

    def __init__(self) -> None:
        self._users: Table = {}
        self._earlier: Table = {}  # as the server or a joined run had them
        self._axes: dict[str, str] = {}
        self._new: set[Name] = set()
        self._lock = threading.RLock()
        self.attach(None)

    def attach(self, run: ClientRun, earlier: Iterable[Any] = ()) -> None:
        """Go on with another client run, or with none. `earlier` is an encoded table."""
        with self._lock:
            self._run = run
            self._earlier.update(decode(earlier))
            self._in_client: Table = {}
            self._table_size, self._table_time, self._table_is_due = 0, 0.0, False
            self._new = {*self._earlier, *self._users, *map(Name, self._axes)}

    def add_axes(self, axes: Mapping[str, str]) -> None:
        """Plot each defined name against its axis, unless the user says otherwise."""
        with self._lock:
            for name in axes.keys() - self._axes.keys():
                self._axes[name] = axes[name]
                self._new.add(Name(name))

    def add_users(self, name: Name, definition: Definition, overwrite: bool) -> None:
        """Remember a definition that the user has just given to the client."""
        with self._lock:
            if not overwrite:
                definition = self._users.get(name, Definition()).merged(definition)
            self._users = {**self._users, name: definition}
            self._in_client[name] = definition
            matching = map(Name, self._axes) if name.is_glob else [Name(escaped(name.text))]
            self._new.update([name], (key for key in matching if key.text in self._axes))
            self._table_is_due, self._table_time = bool(self._table_size), 0.0

    def users_table(self) -> list[Any]:
        """Return the user's definitions, encoded, for a later launch or sync."""
        return encode(self._users)

    def restore_users(self, table: Iterable[Any]) -> None:
        """Take back what `users_table` returned earlier. This launch's definitions come first."""
        with self._lock:
            self._users = {**decode(table), **self._users}
            self._new.update(self._users)

    @property
    def is_pending(self) -> bool:
        return bool(self._new or self._table_is_due)

    def publish(self, now: bool = False) -> None:
        """Give the client what is new. Unless `now`, a large table may stay pending."""
        with self._lock:
            if self._run is None or not self.is_pending:
                return
            size = len(self._axes) + len(self._earlier)
            is_small = not self._table_size and max(size, len(self._in_client)) <= _MAX_ONE_BY_ONE
            for name in sorted(self._new):
                # The client itself needs those that shape the summary, or fill in an axis.
                if is_small or name.is_glob or name in self._users or name in self._in_client:
                    self._define(name)
                else:
                    self._table_is_due = True
            self._new.clear()
            is_time = now or time.monotonic() - self._table_time > _TABLE_SECONDS
            if self._table_is_due and (is_time or size >= 2 * self._table_size):
                self._publish_table(size)

    def _publish_table(self, size: int) -> None:
        names = {*self._earlier, *self._users, *map(Name, self._axes)}
        table = {name: self._effective(name) for name in sorted(names)}
        if internals.replace_metric_table(self._run, encode(table)):
            self._table_size, self._table_time = size, time.monotonic()
        else:
            for name in table:
                if len(self._in_client) < _MAX_WITHOUT_TABLE:
                    self._define(name)
            if len(table) > _MAX_WITHOUT_TABLE:
                _warn_of_missing_axes()
        self._table_is_due = False

    def _define(self, name: Name) -> None:
        definition = self._effective(name)
        if self._in_client.get(name) == definition:
            return
        if "*" in name.text and not name.is_glob:
            internals.define_literal_metric(self._run, name.text, definition.step_metric)
        else:
            arguments = {**definition._asdict(), "summary": ",".join(definition.summary) or None}
            type(self._run).define_metric(self._run, name.text, **arguments)
        self._in_client[name] = definition
        if self._table_size:  # the client has just put its own table in place of the whole one
            self._table_is_due, self._table_time = True, 0.0

    def _effective(self, name: Name) -> Definition:
        if name.is_glob or name.text not in self._axes:
            return self._users.get(name) or self._earlier[name]
        key = name.text.replace("\\.", ".")
        found = _lookup(self._users, name, key) or _lookup(self._earlier, name, key)
        # With step_sync, a row that lacks the axis would be given 0 after a resume.
        default = _plotted_against(self._axes[name.text])
        return default.merged(found) if found else default


def _lookup(table: Table, name: Name, key: str) -> Definition | None:
    """Return the definition of that very key, or else of the longest glob that it matches."""
    if not table or (found := table.get(name) or table.get(Name(key))):
        return found if table else None
    prefixes = (Name(f"{key[:end]}*", is_glob=True) for end in range(len(key), -1, -1))
    return next(filter(None, map(table.get, prefixes)), None)


_has_warned = False


def _warn_of_missing_axes() -> None:
    global _has_warned
    if not _has_warned:
        _has_warned = True
        log.warning(
            "sglog: with this wandb, only %d tags get their x-axis, and the rest are plotted "
            "against W&B's Step. Every value arrives. wandb 0.32 has no such limit.",
            _MAX_WITHOUT_TABLE,
        )


def encode(table: Table) -> list[dict[str, Any]]:
    """Return definitions as a run's config holds them under `_wandb.m`."""
    axes = (Name(item.step_metric) for item in dict.fromkeys(table.values()) if item.step_metric)
    whole = {**dict.fromkeys(axes, Definition()), **table}
    index = {name: number for number, name in enumerate(whole, 1)}

    @functools.cache  # thousands of names share a few definitions
    def fields(item: Definition, is_defined: bool) -> dict[str, Any]:
        options = {_STEP_SYNC: item.step_sync, _HIDDEN: item.hidden, _DEFINED: is_defined}
        found = {
            _OPTIONS: [option for option, is_on in options.items() if is_on],
            _SUMMARY: [_SUMMARIES[kind] for kind in item.summary if kind in _SUMMARIES],
            _STEP_INDEX: item.step_metric and index[Name(item.step_metric)],
        }
        return {number: value for number, value in found.items() if value}

    return [
        {_GLOB if name.is_glob else _NAME: name.text}
        | fields(item, name in table and not name.is_glob)
        for name, item in whole.items()
    ]


def decode(encoded: Iterable[Any]) -> Table:
    """Read what `encode` gives, leaving out names that are only an axis or are damaged."""
    entries, table = list(encoded), {}
    for entry in entries:
        with contextlib.suppress(AttributeError, LookupError, TypeError):
            options, summary = entry.get(_OPTIONS, ()), entry.get(_SUMMARY, ())
            definition = Definition(
                entries[entry[_STEP_INDEX] - 1][_NAME] if entry.get(_STEP_INDEX) else None,
                _STEP_SYNC in options,
                _HIDDEN in options,
                tuple(sorted(kind for kind, number in _SUMMARIES.items() if number in summary)),
            )
            name = Name(entry[_GLOB], is_glob=True) if _GLOB in entry else Name(entry[_NAME])
            if definition != Definition():
                table[name] = definition
    return table
