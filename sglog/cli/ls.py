"""`sglog ls`: the runs under a folder, side by side."""

from __future__ import annotations

import argparse
import collections
import math
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

from sglog._util import metric_names
from sglog.cli import output, overview, selection, tag_filter
from sglog.format import Alert, is_number
from sglog.reading.run import Run, times_of
from sglog.reading.runs import REMOTE_RUNS_AT_ONCE, flat_config, read_each
from sglog.reading.search import Found, find_runs, natural_sort_key
from sglog.reading.source import Source

SUMMARY = "list runs, with their metrics and the config values that differ"
_EXAMPLES = """examples:
  sglog ls
  sglog ls runs --metric 'valid/*' --sort valid/loss
  sglog ls runs --summary 'best/*' --sort best/valid/loss
  sglog ls s3://bucket/prefix --max valid/accuracy --sort valid/accuracy"""
_DEFAULT_METRICS, _SETTINGS, _WHOLE_RUNS_AT_ONCE = 3, 6, 4


@dataclass
class Row:
    """What `ls` keeps of a run, so that few whole runs are in memory at a time."""

    name: str
    location: str
    status: str
    last_steps: dict[str, int]
    last: dict[str, float]
    min: dict[str, float]
    max: dict[str, float]
    config: dict[str, Any]
    summary: dict[str, Any]
    alerts: list[Alert]
    started: float | None
    last_logged: float | None


Column = tuple[str, str]  # "last", "min" or "max" and a scalar, or "summary" or "config" and a key


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    parser.add_argument(
        "roots",
        nargs="*",
        metavar="ROOT",
        help="a folder or a URL to search (default: runs, or else this folder)",
    )
    flags = {"--metric": "last", "--min": "lowest", "--max": "highest"}
    for flag, which in flags.items():
        text = f"show the {which} value of these scalars, or else summary values; can be repeated"
        parser.add_argument(flag, action="append", default=[], metavar="GLOB", help=text)
    text = "show these values of the summary; can be repeated"
    parser.add_argument("--summary", action="append", default=[], metavar="GLOB", help=text)
    parser.add_argument(
        "--sort",
        metavar="METRIC",
        help="by a scalar, a summary or a config value, lowest first; if in --max, highest first",
    )
    parser.add_argument("--reverse", action="store_true", help="turn the order around")
    parser.add_argument("--all", action="store_true", help=selection.ALL_HELP)


def run(args: argparse.Namespace) -> int:
    """List the runs. The exit code is 1 if one of them could not be read."""
    roots = args.roots or ["runs" if os.path.isdir("runs") else "."]
    found = list(_find(roots))
    shown = [(name, item) for name, item in found if args.all or not item.is_earlier]
    at_once = _WHOLE_RUNS_AT_ONCE if args.min or args.max else REMOTE_RUNS_AT_ONCE
    rows, errors = read_each(shown, lambda run: _row(run, args), at_once)
    for error in errors:
        output.print_error(error)
    code = 1 if errors else 0
    rows.sort(
        key=lambda row: natural_sort_key(row.name), reverse=args.reverse and args.sort is None
    )
    columns = _columns(rows, args) if rows else []
    if rows and args.sort is not None:
        column = _sort_column(args.sort, rows, columns)
        columns = columns if column in columns else [*columns, column]
        rows = _sorted(rows, column, args.reverse)
    if args.json:
        output.print_json([_as_json(row, columns, bool(args.metric)) for row in rows])
    elif rows:
        _print(rows, columns)
    elif not code:
        output.print_error(f"no runs in {', '.join(roots)}")
    if (hidden := len(found) - len(shown)) and not args.json:
        runs = f"{hidden} earlier runs are" if hidden > 1 else "1 earlier run is"
        print(f"{runs} hidden under previous/; --all shows {'them' if hidden > 1 else 'it'}.")
    return code


def _find(roots: list[str]) -> Iterator[tuple[str, Found]]:
    for root in roots:
        for found in find_runs(Source.at(root), with_previous=True):
            full_name = f"{root.rstrip('/')}/{found.path}".rstrip("/")
            yield full_name if len(roots) > 1 else found.name, found


def _row(run: Run, args: argparse.Namespace) -> Row:
    best: dict[str, dict[str, float]] = {"min": {}, "max": {}}
    for mode, extremes in best.items():
        for metric in run.last_values:
            if any(tag_filter.matches(glob, metric) for glob in getattr(args, mode)):
                point = overview.point(run.scalars(metric), mode)  # this reads all of the run
                extremes[metric] = point["value"] if point else math.nan
    place = run.name, run.location, run.status, run.last_steps
    values = run.last_values, best["min"], best["max"], flat_config(run), run.summary
    return Row(*place, *values, run.alerts, *times_of(run))


def _columns(rows: list[Row], args: argparse.Namespace) -> list[Column]:
    scalars = {name for row in rows for name in row.last}
    keys = {key for row in rows for key in row.summary}
    columns: list[Column] = []
    for which, globs in {"last": args.metric, "min": args.min, "max": args.max}.items():
        for glob in globs:
            if any(tag_filter.matches(glob, name) for name in scalars):
                columns += [(which, name) for name in _matching([glob], scalars)]
                continue
            for key in _matching([glob], scalars | keys, "scalar or summary"):
                columns.append(_summary_column(which, key, rows))
    columns += [("summary", key) for key in _matching(args.summary, keys, "summary")]
    return list(dict.fromkeys(columns)) or _default_columns(rows)


def _summary_column(which: str, key: str, rows: list[Row]) -> Column:
    """Return the column of a summary key that was asked for as a scalar is.

    A result is its own lowest and highest value, so `--max` makes `--sort` begin with the best.
    """
    if which == "last":
        return "summary", key
    for row in rows:
        if is_number(value := row.summary.get(key)):
            getattr(row, which)[key] = value
    return which, key


def _default_columns(rows: list[Row]) -> list[Column]:
    """Choose the metrics that most runs have, and among those the losses and accuracies."""
    counts = collections.Counter(("last", name) for row in rows for name in row.last)
    results = (key for row in rows for key, value in row.summary.items() if is_number(value))
    # With `best_metric`, the summary repeats every scalar under best/.
    own = [key for key in results if not key.startswith("best/") and ("last", key) not in counts]
    counts.update(("summary", key) for key in own)
    metrics = set(tag_filter.metrics_among([name for _, name in counts]))
    most = max(counts.values(), default=0)

    def preference(column: Column) -> tuple[bool, bool, int, int]:
        interest, is_rare = metric_names.interest(column[1]), 2 * counts[column] < most
        return interest >= metric_names.BOOKKEEPING, is_rare, interest, -counts[column]

    chosen = sorted((column for column in counts if column[1] in metrics), key=preference)
    return sorted(chosen[:_DEFAULT_METRICS])


def _matching(globs: list[str], names: Iterable[str], what: str = "scalar") -> list[str]:
    """Match the globs against names and not tags, so that one without a wildcard is one column."""
    return tag_filter.matching(globs, {name: name for name in names}, what)


def _sort_column(metric: str, rows: list[Row], columns: list[Column]) -> Column:
    """Return the column to sort by. If a metric has several, the best value decides."""
    scalars = {name for row in rows for name in row.last}
    known = scalars | {key for row in rows for key in row.summary}
    settings = {key for row in rows for key in row.config}
    if metric in settings and metric not in known:
        return "config", metric
    names = [metric] if metric in known else _matching([metric], known, "scalar or summary")
    if len(names) > 1:
        raise ValueError(f"--sort needs one metric, but {metric!r} matches {len(names)}")
    shown = (column for column in columns if column[1] == names[0] and column[0] != "last")
    return next(shown, ("last" if names[0] in scalars else "summary", names[0]))


def _sorted(rows: list[Row], column: Column, reverse: bool) -> list[Row]:
    """Sort by a column, its numbers before its texts. Runs without a value come last either way."""
    which, name = column
    numbers, texts, others = [], [], []
    for row in rows:
        value = getattr(row, which).get(name)
        if value is None or (isinstance(value, float) and math.isnan(value)):
            others.append(row)
        elif is_number(value):
            numbers.append((value, row))
        else:
            texts.append((natural_sort_key(str(value)), row))
    for pairs in (numbers, texts):
        pairs.sort(key=lambda pair: pair[0], reverse=(which == "max") != reverse)
    return [*(row for _, row in (*numbers, *texts)), *others]


def _as_json(row: Row, columns: list[Column], only_chosen: bool) -> dict[str, Any]:
    last = {n: value for n, value in row.last.items() if not only_chosen or ("last", n) in columns}
    return {**asdict(row), "last": last}


def _print(rows: list[Row], columns: list[Column]) -> None:
    differing = overview.differing([row.config for row in rows])
    asked = [name for which, name in columns if which == "config"]
    columns = [column for column in columns if column[0] != "config"]
    differing = list(dict.fromkeys([*asked, *differing]))
    keys, has_alerts = differing[:_SETTINGS], any(row.alerts for row in rows)
    facts = ["RUN", "STATUS", "STEP", "STARTED", "LOGGED", *["ALERTS"] * has_alerts]
    titles = [name if which == "last" else f"{which} {name}" for which, name in columns]
    table = [[*facts, *titles, *keys]]
    for row in rows:
        cells = [row.name, row.status, overview.progress(row.last_steps)]
        cells += [output.date(row.started), output.ago(row.last_logged)]
        cells += [_alert_mark(row.alerts)] * has_alerts
        cells += [_cell(getattr(row, which), name, overview.brief_text) for which, name in columns]
        table.append([*cells, *(_cell(row.config, key, overview.setting_text) for key in keys)])
    output.print_table(table, right=range(len(facts), len(facts) + len(columns)))
    if differing != keys:
        print(f"Also differing: {len(differing) - len(keys)} more in the config; --json has all.")


def _cell(values: dict[str, Any], key: str, to_text: Callable[[Any], str]) -> str:
    return output.shortened(to_text(values[key]), overview.SETTING_LENGTH) if key in values else "-"


def _alert_mark(alerts: list[Alert]) -> str:
    """Return the number of the gravest alerts, and of any others, as in "1 error +2"."""
    for level in ("error", "warning", "info"):
        if count := sum(alert.level == level for alert in alerts):
            others = f" +{len(alerts) - count}" * (count < len(alerts))
            return f"{count} {level}{'s' * (count > 1 and level != 'info')}{others}"
    return "-"
