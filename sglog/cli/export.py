"""`sglog export`: a run's values as CSV or JSON Lines."""

from __future__ import annotations

import argparse
import json
import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sglog._util import json_number
from sglog.cli import export_tables, output, tag_filter
from sglog.format import KINDS
from sglog.reading import read_run
from sglog.reading.run import Run

SUMMARY = "write a run's values as CSV, or with --json as JSON Lines"
_EXAMPLES = """The columns are tag, axis, step, time and value, in UTF-8. In CSV, text that a
spreadsheet would take for a formula or a number gets a ' in front. A table gives a line for each
of its rows, with its own columns in place of value.

examples:
  sglog export runs/resnet18 > resnet18.csv
  sglog export runs/resnet18 --tag 'valid/*' --json"""
_CHUNK = 10_000
# A spreadsheet evaluates these, or converts them as it would "007", "3/4", "$5", "(5)" or "true".
_NOT_TAKEN_AS_TEXT = re.compile(
    r"(?i)[\t\r\n']|\s*([-=+@\uff0b\uff0d\uff1d\uff20]"
    r"|[($£€]*[\d.][-+\d\s.,:/%e)]*$|(true|false)\s*$)"
)

Chunk = tuple[str, str, Iterator[tuple[int, float, Any]]]  # a tag, an axis, and some points


def add_arguments(parser: argparse.ArgumentParser) -> None:
    media = [kind.name for kind in KINDS.values() if kind.role == "media"]
    parser.epilog = _EXAMPLES
    parser.add_argument("run", metavar="RUN", help=output.RUN_HELP)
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


def run(args: argparse.Namespace) -> int:
    """Write the chosen values to a file or to standard output, and return the exit code."""
    exported = read_run(args.run)
    tags = tag_filter.tags_of(exported, args.kind)
    names = tag_filter.matching(args.tag, tags, args.kind) if args.tag else list(tags)
    if not names:
        output.print_error(f"{args.run} has no {args.kind}; --kind chooses another kind")
    chunks = _chunks(exported, args.kind, names)
    is_json = args.json or (args.output and args.output.suffix.lower() in (".json", ".jsonl"))
    texts = _json_lines(chunks) if is_json else _csv(chunks)
    if args.kind == "table" and not is_json:
        texts = _table_csv(exported, names)
    if args.output is not None:
        with open(os.path.expanduser(args.output), "wb") as file:
            file.writelines(map(_encoded, texts))
    elif sys.stdout.isatty():
        for text in texts:
            print(*map(output.printable, text.split("\n")), sep="\n", end="")
    else:  # bytes, so that neither the locale nor Windows' line ends change them
        sys.stdout.buffer.writelines(map(_encoded, texts))
    return 0


def _encoded(text: str) -> bytes:
    return text.encode("utf-8", "backslashreplace")


def _chunks(exported: Run, kind: str, names: list[str]) -> Iterator[Chunk]:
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


def _table_csv(exported: Run, names: list[str]) -> Iterator[str]:
    """Yield the rows of all the tables, under the columns that any of them has."""
    each = map(export_tables.columns_of, export_tables.tables(exported, names))
    columns = list(dict.fromkeys(column for own in each for column in own))
    header = ["tag", "axis", "step", "time"]
    for column in columns:
        name = column
        while name in header or (name != column and name in columns):
            name += " (table)"
        header.append(name)
    yield ",".join(map(_cell, header)) + "\n"
    for tag, axis, points in _chunks(exported, "table", names):
        for step, time, row in points:
            cells = (tag, axis, step, time, *map(row.get, columns))
            yield ",".join(map(_table_cell, cells)) + "\n"


def _table_cell(value: Any) -> str:
    return "" if value is None else str(value) if isinstance(value, int) else _cell(value)


def _csv(chunks: Iterator[Chunk]) -> Iterator[str]:
    yield "tag,axis,step,time,value\n"
    for tag, axis, points in chunks:
        head = f"{_cell(tag)},{_cell(axis)}"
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
    for tag, axis, points in chunks:
        head = f'"tag":{_json(tag)},"axis":{_json(axis)}'
        yield "".join(
            f'{{{head},"step":{step},"time":{_json(time)},"value":{_json(value)}}}\n'
            for step, time, value in points
        )


def _json(value: Any) -> str:
    if isinstance(value, float) and isinstance(json_number(value), float):
        return repr(value)  # what json.dumps gives, in a fraction of the time
    return json.dumps(output.to_strict_json(value), separators=(",", ":"))
