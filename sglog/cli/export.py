"""`sglog export`: the values of one or more runs as CSV or JSON Lines."""

from __future__ import annotations

import argparse
import functools
import json
import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sglog._util import json_number
from sglog.cli import export_tables, output, selection, tag_filter
from sglog.format import KINDS
from sglog.reading import identity
from sglog.reading.run import Run
from sglog.reading.search import Found

SUMMARY = "write the values of runs as CSV, or with --json as JSON Lines"
_EXAMPLES = """The columns are tag, axis, step, time and value, in UTF-8. For several runs,
or a folder of runs, the column run comes first. In CSV, text that a spreadsheet would take for a
formula or a number gets a ' in front. A table gives a line for each of its rows, with its own
columns in place of value.

examples:
  sglog export runs/resnet18 > resnet18.csv
  sglog export runs/sweep runs/baseline --tag 'valid/*' --json"""
_CHUNK = 10_000
# A spreadsheet evaluates these, or converts them as it would "007", "3/4", "$5", "(5)" or "true".
_NOT_TAKEN_AS_TEXT = re.compile(
    r"(?i)[\t\r\n']|\s*([-=+@\uff0b\uff0d\uff1d\uff20]"
    r"|[($£€]*[\d.][-+\d\s.,:/%e)]*$|(true|false)\s*$)"
)

Labels = dict[str, str]  # the run if there are several, the tag and the axis
Points = Iterator[tuple[int, float, Any]]  # each with its step, time and value
Chunk = tuple[Labels, Points]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    media = [kind.name for kind in KINDS.values() if kind.role == "media"]
    parser.epilog = _EXAMPLES
    parser.add_argument("run", nargs="+", metavar="RUN", help=selection.RUNS_HELP)
    parser.add_argument(
        "--tag", action="append", metavar="GLOB", help="only these tags; can be repeated"
    )
    parser.add_argument(
        "--kind",
        choices=("scalar", *media),
        default="scalar",
        metavar="KIND",
        help=f"scalar (the default), {', '.join(media)}; a file's value is its name",
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help="write here instead of to standard output; a .jsonl or .json file gets JSON Lines",
    )
    parser.add_argument("--all", action="store_true", help=selection.ALL_HELP)


class _Exported:
    """The runs to export, of which one is in memory at a time. It can be iterated repeatedly.

    Of several runs, one that cannot be read is reported and left out.
    """

    def __init__(self, args: argparse.Namespace) -> None:
        self._found = selection.named_runs(args.run, args.all)
        self._kind, self._globs = args.kind, args.tag
        first = next(iter(self._found))
        is_alone = len(args.run) == 1 and not args.all and not self._found[first].path
        if is_alone:
            # As `read_run` gives it: a script relies on the columns, whatever comes to lie inside.
            source = self._found[first].source
            if len(self._found) > 1 and identity.is_sglog_run(source):
                output.print_error(f"{args.run[0]} holds other runs too; name them to export them")
            self._found = {first: Found("", source)}
        self.has_run_column = not is_alone
        self.has_failed = False
        self._open = functools.lru_cache(1)(self._read)

    def _read(self, name: str) -> tuple[Run, dict[str, str]]:
        found = self._found[name]
        exported = Run(found.source, name, found.nested)
        return exported, tag_filter.tags_of(exported, self._kind)

    def _runs(self) -> Iterator[tuple[Run, dict[str, str]]]:
        for name in list(self._found):
            try:
                opened = self._open(name)
            except output.EXPECTED_ERRORS as error:
                if len(self._found) == 1:
                    raise
                output.print_error(error)
                self.has_failed = True
                del self._found[name]
            else:
                yield opened

    def has_values(self) -> bool:
        """Whether any run has the kind. Raises a ValueError for a glob that matches in none."""
        tags: dict[str, str] = {}
        keys: set[str] = set()
        for exported, its in self._runs():
            tags |= its
            if tags and all(tag_filter.chosen([glob], tags) for glob in self._globs or ()):
                return True
            keys.update(exported.summary)
        return bool(tag_filter.matching(self._globs or (), tags, self._kind, keys))

    def __iter__(self) -> Iterator[tuple[Run, list[str]]]:
        """Yield each run with the names of its chosen series."""
        for exported, tags in self._runs():
            yield exported, tag_filter.chosen(self._globs, tags) if self._globs else list(tags)

    def chunks(self) -> Iterator[Chunk]:
        """Yield the chosen points of all the runs."""
        for exported, names in self:
            own = {"run": exported.name} if self.has_run_column else {}
            for tag, axis, points in _chunks(exported, self._kind, names):
                yield {**own, "tag": tag, "axis": axis}, points


def run(args: argparse.Namespace) -> int:
    """Write the chosen values to a file or to standard output. Returns 1 if a run was left out."""
    runs = _Exported(args)
    if not runs.has_values():
        output.print_error(f"{' '.join(args.run)} has no {args.kind}; --kind chooses another kind")
    header = [*["run"] * runs.has_run_column, "tag", "axis", "step", "time"]
    is_json = args.json or (args.output and args.output.suffix.lower() in (".json", ".jsonl"))
    texts = _json_lines(runs.chunks()) if is_json else _csv(header, runs.chunks())
    if args.kind == "table" and not is_json:
        texts = _table_csv(header, runs)
    if args.output is not None:
        with open(os.path.expanduser(args.output), "wb") as file:
            file.writelines(map(_encoded, texts))
    elif sys.stdout.isatty():
        for text in texts:
            print(*map(output.printable, text.split("\n")), sep="\n", end="")
    else:  # bytes, so that neither the locale nor Windows' line ends change them
        sys.stdout.buffer.writelines(map(_encoded, texts))
    return 1 if runs.has_failed else 0


def _encoded(text: str) -> bytes:
    return text.encode("utf-8", "backslashreplace")


def _chunks(exported: Run, kind: str, names: list[str]) -> Iterator[tuple[str, str, Points]]:
    for name in names:
        if kind == "scalar":
            curve = exported.scalars(name)
            for start in range(0, len(curve.steps), _CHUNK):
                parts = (curve.steps, curve.times, curve.values)
                columns = [part[start : start + _CHUNK].tolist() for part in parts]
                yield curve.tag, curve.axis, zip(*columns, strict=True)
        elif kind == "table":
            for table in export_tables.tables(exported, [name]):
                rows = export_tables.rows_of(table)
                yield (
                    table.tag,
                    table.axis,
                    iter([(table.step, table.time, _plain(r)) for r in rows]),
                )
        else:
            for step in exported.steps(name):
                item = exported.media(name, step)
                value = item.file if item.value is None else _plain(item.value)
                if kind == "image" and isinstance(value, dict):
                    value = {"file": item.file, "files": item.meta["files"], **value}
                yield item.tag, item.axis, iter([(step, item.time, value)])


def _plain(value: Any) -> Any:
    """Return a value with the arrays that it holds, such as an embedding's vectors, as lists.

    A picture's pixels are left to its file.
    """
    if isinstance(value, Mapping):
        pixels = ("data", "data_format") if isinstance(value.get("data"), np.ndarray) else ()
        return {key: _plain(part) for key, part in value.items() if key not in pixels}
    if isinstance(value, list):
        return list(map(_plain, value))
    return output.to_strict_json(value.tolist() if hasattr(value, "tolist") else value)


def _table_csv(header: list[str], runs: _Exported) -> Iterator[str]:
    """Yield the rows of all the tables, under the columns that any of them has."""
    tables = (table for its, names in runs for table in export_tables.tables(its, names))
    each = map(export_tables.columns_of, tables)
    columns = list(dict.fromkeys(column for own in each for column in own))
    for column in columns:
        name = column
        while name in header or (name != column and name in columns):
            name += " (table)"
        header.append(name)
    yield ",".join(map(_cell, header)) + "\n"
    for labels, points in runs.chunks():
        for step, time, row in points:
            cells = (*labels.values(), step, time, *map(row.get, columns))
            yield ",".join(map(_table_cell, cells)) + "\n"


def _table_cell(value: Any) -> str:
    return "" if value is None else str(value) if isinstance(value, int) else _cell(value)


def _csv(header: list[str], chunks: Iterator[Chunk]) -> Iterator[str]:
    yield f"{','.join(header)},value\n"
    for labels, points in chunks:
        head = ",".join(map(_cell, labels.values()))
        yield "".join(f"{head},{step},{time},{_cell(value)}\n" for step, time, value in points)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return str(json_number(value))
    text = value if isinstance(value, str) else json.dumps(value)
    if _NOT_TAKEN_AS_TEXT.match(text):
        text = f"'{text}"
    # Where a spreadsheet splits at ";" or at a tab, what follows one would begin a cell.
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\s]', text) else text


def _json_lines(chunks: Iterator[Chunk]) -> Iterator[str]:
    for labels, points in chunks:
        head = _json(labels)[1:-1]
        yield "".join(
            f'{{{head},"step":{step},"time":{_json(time)},"value":{_json(value)}}}\n'
            for step, time, value in points
        )


def _json(value: Any) -> str:
    if isinstance(value, float) and isinstance(json_number(value), float):
        return repr(value)  # what json.dumps gives, in a fraction of the time
    return json.dumps(output.to_strict_json(value), separators=(",", ":"))
