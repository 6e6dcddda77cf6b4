"""`sglog ls`: the runs under a folder, side by side."""

from __future__ import annotations

import argparse
import collections
import contextlib
import json
import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

from sglog.cli import output, overview, tag_filter
from sglog.reading.run import Run
from sglog.reading.search import find_runs, natural_sort_key
from sglog.reading.source import Source
from sglog.storage import in_parallel

SUMMARY = "list runs, with their metrics and the config values that differ"
_EXAMPLES = """examples:
  sglog ls
  sglog ls runs --metric 'valid/*' --sort valid/loss
  sglog ls s3://bucket/prefix --max valid/accuracy --sort valid/accuracy"""
_DEFAULT_METRICS, _SETTINGS, _SETTING_LENGTH = 3, 6, 24
_RUNS_AT_ONCE, _WHOLE_RUNS_AT_ONCE = 32, 4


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


Column = tuple[str, str]  # "last", "min" or "max", and a scalar's name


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
        text = f"show the {which} value of these scalars; can be repeated"
        parser.add_argument(flag, action="append", default=[], metavar="GLOB", help=text)
    parser.add_argument(
        "--sort",
        metavar="METRIC",
        help="the lowest last value first; if METRIC is in --min or --max, the best first",
    )
    parser.add_argument("--reverse", action="store_true", help="turn the order around")
    parser.add_argument("--all", action="store_true", help="include the runs under previous/")


def run(args: argparse.Namespace) -> int:
    """List the runs. The exit code is 1 if one of them could not be read."""
    roots = args.roots or ["runs" if os.path.isdir("runs") else "."]
    rows, errors = _read_rows(list(_sources(roots, args.all)), args)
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
        rows.sort(key=lambda row: _rank(row, column, args.reverse))
    if args.json:
        output.print_json([_as_json(row, columns, bool(args.metric)) for row in rows])
    elif rows:
        _print(rows, columns)
    elif not code:
        output.print_error(f"no runs in {', '.join(roots)}")
    return code


def _sources(roots: list[str], with_previous: bool) -> Iterator[tuple[str, Source]]:
    for root in roots:
        for path, source in find_runs(Source.at(root), with_previous):
            full_name = f"{root.rstrip('/')}/{path}".rstrip("/")
            yield full_name if len(roots) > 1 else path or source.parts[-1], source


def _read_rows(
    sources: list[tuple[str, Source]], args: argparse.Namespace
) -> tuple[list[Row], list[Exception]]:
    """Read the runs, the remote ones in parallel. Returns the errors of the bad ones apart."""

    def read(found: tuple[str, Source]) -> Row | Exception:
        try:
            return _row(found[0], Run(found[1]), args)
        except output.EXPECTED_ERRORS as error:  # one bad run must not hide the others
            return error

    limit = _WHOLE_RUNS_AT_ONCE if args.min or args.max else _RUNS_AT_ONCE
    results = in_parallel(read, sources, 1 if all(item.folder for _, item in sources) else limit)
    rows = [result for result in results if isinstance(result, Row)]
    return rows, [result for result in results if isinstance(result, Exception)]


def _row(name: str, run: Run, args: argparse.Namespace) -> Row:
    best: dict[str, dict[str, float]] = {"min": {}, "max": {}}
    for mode, values in best.items():
        for metric in run.last_values:
            if any(tag_filter.matches(glob, metric) for glob in getattr(args, mode)):
                point = overview.point(run.scalars(metric), mode)  # this reads all of the run
                values[metric] = point["value"] if point else math.nan
    place = name, run.location, run.status, run.last_steps
    return Row(*place, run.last_values, best["min"], best["max"], overview.settings(run))


def _columns(rows: list[Row], args: argparse.Namespace) -> list[Column]:
    counts = collections.Counter(name for row in rows for name in row.last)
    globs = {"last": args.metric, "min": args.min, "max": args.max}
    columns = [(which, name) for which in globs for name in _matching(globs[which], counts)]
    if not columns:
        common = tag_filter.metrics_among([name for name, _ in counts.most_common()])
        common.sort(key=lambda name: (-counts[name], not tag_filter.is_result(name)))
        columns = [("last", name) for name in sorted(common[:_DEFAULT_METRICS])]
    return columns


def _matching(globs: list[str], names: Iterable[str]) -> list[str]:
    """Match the globs against names and not tags, so that one without a wildcard is one column."""
    return tag_filter.matching(globs, {name: name for name in names})


def _sort_column(metric: str, rows: list[Row], columns: list[Column]) -> Column:
    known = {name for row in rows for name in row.last}
    names = [metric] if metric in known else _matching([metric], known)
    if len(names) > 1:
        raise ValueError(f"--sort needs one metric, but {metric!r} matches {len(names)}")
    best = (column for column in columns if column in (("min", names[0]), ("max", names[0])))
    return next(best, ("last", names[0]))


def _rank(row: Row, column: Column, reverse: bool) -> tuple[bool, float]:
    """Return a row's sort key. Runs without a value come last in either order."""
    which, name = column
    value = getattr(row, which).get(name, math.nan)
    if math.isnan(value):
        return True, 0
    return False, -value if (which == "max") != reverse else value


def _as_json(row: Row, columns: list[Column], only_chosen: bool) -> dict[str, Any]:
    last = {n: value for n, value in row.last.items() if not only_chosen or ("last", n) in columns}
    return {**asdict(row), "last": last}


def _print(rows: list[Row], columns: list[Column]) -> None:
    differing = _differing([row.config for row in rows])
    keys = differing[:_SETTINGS]
    titles = [name if which == "last" else f"{which} {name}" for which, name in columns]
    table = [["RUN", "STATUS", "STEP", *titles, *keys]]
    for row in rows:
        metrics = [output.number(getattr(row, which).get(name)) for which, name in columns]
        texts = (overview.setting_text(row.config[k]) if k in row.config else "-" for k in keys)
        settings = [output.shortened(text, _SETTING_LENGTH) for text in texts]
        step = overview.progress(row.last_steps)
        table.append([row.name, row.status, step, *metrics, *settings])
    output.print_table(table, right=range(3, 3 + len(columns)))
    if differing != keys:
        print(f"Also differing: {len(differing) - len(keys)} more in the config; --json has all.")


def _differing(configs: list[dict[str, Any]]) -> list[str]:
    """Return the keys whose values differ, and then those that only some configs have."""
    configs = [config for config in configs if config]  # having none is no difference
    values = collections.defaultdict(list)
    for config in configs:
        for key, value in config.items():
            values[key].append(_comparable(value))
    varied = [key for key, texts in values.items() if len(set(texts)) > 1]
    partial = [key for key, texts in values.items() if len(texts) < len(configs)]
    return list(dict.fromkeys(varied + partial))


def _comparable(value: Any) -> str:
    if isinstance(value, str):  # hparams hold a list, None or a huge integer as its JSON text
        with contextlib.suppress(RecursionError, ValueError):
            value = json.loads(value)
    is_whole = isinstance(value, float) and value.is_integer()  # 1.0 is 1, but true is not
    return json.dumps(int(value) if is_whole else value, sort_keys=True)
