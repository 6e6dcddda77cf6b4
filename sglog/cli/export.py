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

from sglog._util import json_number
from sglog.cli import output, tag_filter
from sglog.format import KINDS
from sglog.reading import read_run
from sglog.reading.run import Run

SUMMARY = "write a run's values as CSV, or with --json as JSON Lines"
_EXAMPLES = """The columns are tag, axis, step, time and value, in UTF-8. In CSV, text that a
spreadsheet would take for a formula or a number gets a ' in front.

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
        else:
            for step in exported.steps(name):
                item = exported.media(name, step)
                value = item.file if item.value is None else _plain(item.value)
                yield item.tag, item.axis, iter([(step, item.time, value)])


def _plain(value: Any) -> Any:
    """Return a value with the arrays that it holds, such as an embedding's vectors, as lists."""
    if not isinstance(value, Mapping):
        return value
    lists = {key: part.tolist() if hasattr(part, "tolist") else part for key, part in value.items()}
    return output.to_strict_json(lists)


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
