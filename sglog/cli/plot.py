"""`sglog plot`: curves compared across runs."""

from __future__ import annotations

import argparse
import contextlib
import os
from pathlib import Path

from sglog.cli import output, tag_filter
from sglog.cli.curves import Line, Panel, line_of
from sglog.reading.run import Run
from sglog.reading.search import find_runs
from sglog.reading.source import Source
from sglog.values import DEFAULT_AXIS

SUMMARY = "draw curves, compared across runs"
_EXAMPLES = """examples:
  sglog plot runs/* --tag 'valid/*' -o valid.png
  sglog plot runs/new old/tensorboard_logs --tag train/loss --smooth 0.9 --log-y -o loss.pdf"""
_SUFFIXES = (".png", ".svg", ".pdf")
_MAX_PANELS = 36


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    parser.add_argument(
        "runs", nargs="+", metavar="RUN", help=f"{output.RUN_HELP}; or a folder of runs"
    )
    parser.add_argument(
        "--tag",
        action="append",
        metavar="GLOB",
        help="the scalars to draw, a chart each; can be repeated (default: all metrics)",
    )
    parser.add_argument(
        "-o", "--output", type=_picture, required=True, metavar="FILE", help=", ".join(_SUFFIXES)
    )
    parser.add_argument(
        "--smooth",
        type=_weight,
        default=0.0,
        metavar="WEIGHT",
        help="from 0 to below 1, as TensorBoard's slider; the raw curve stays faint (default: 0)",
    )
    parser.add_argument("--log-y", action="store_true", help="use a logarithmic scale")


def _picture(text: str) -> Path:
    if Path(text).suffix.lower() not in _SUFFIXES:
        raise argparse.ArgumentTypeError(f"expected {', '.join(_SUFFIXES)}, got {text!r}")
    return Path(os.path.expanduser(text))


def _weight(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= float(text) < 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"expected a number from 0 to below 1, got {text!r}")


def run(args: argparse.Namespace) -> int:
    """Draw the chosen curves into a file, and return the exit code."""
    from sglog.cli.chart import draw  # matplotlib is slow to import

    sources, globs = _sources(args.runs), args.tag or ["*"]
    labels = _labels(list(sources))
    lines: list[Line] = []
    tags: dict[str, str] = {}
    for label, source in zip(labels, sources.values(), strict=True):
        plotted = Run(source)  # one in memory at a time: a line keeps few points
        tags.update(scalars := tag_filter.tags_of(plotted, "scalar"))
        chosen = [
            name
            for name in (scalars if args.tag else tag_filter.metrics_among(list(scalars)))
            if any(tag_filter.matches(glob, name, scalars[name]) for glob in globs)
        ]
        lines += [line_of(label, plotted.scalars(name), args.smooth) for name in chosen]
    if not tags:
        raise ValueError("there are no scalars to draw")
    if not args.tag:  # a run that has just begun can have nothing but diagnostics
        metrics = set(tag_filter.metrics_among([line.tag for line in lines]))
        lines = [line for line in lines if line.tag in metrics]
    panels = _panels(lines, [tags[name] for name in tag_filter.matching(globs, tags)])
    if len(panels) > _MAX_PANELS:
        raise ValueError(
            f"{len(panels)} charts are too many; choose up to {_MAX_PANELS} with --tag"
        )
    drawn = {line.run for line in lines}
    for label in labels:
        if label not in drawn:
            output.print_error(f"{label} has none of these scalars")
    draw(panels, [label for label in labels if label in drawn], args.output, args.log_y)
    if args.json:
        charts = [
            {"tag": item.tag, "axis": item.axis, "runs": [line.run for line in item.lines]}
            for item in panels
        ]
        output.print_json({"output": str(args.output), "charts": charts})
    return 0


def _sources(locations: list[str]) -> dict[str, Source]:
    """Return the runs by their paths as typed. A folder that is no run stands for those in it."""
    sources: dict[str, tuple[str, Source]] = {}
    for location in locations:
        root = Source.at(location)
        typed = Path(location).as_posix() if root.folder else root.url
        found = dict(find_runs(root, with_previous=False))
        for path, source in found.items() if found and "" not in found else [("", root)]:
            name = f"{typed}/{path}" if path else root.parts[-1] if typed == "." else typed
            sources.setdefault(source.url, (name, source))
    return dict(sources.values())


def _labels(paths: list[str]) -> list[str]:
    """Return the paths without the folders that all of them begin with."""
    parts = [path.split("/") for path in paths]
    while all(len(item) > 1 and item[0] == parts[0][0] for item in parts):
        parts = [item[1:] for item in parts]
    return ["/".join(item) for item in parts]


def _panels(lines: list[Line], order: list[str]) -> list[Panel]:
    """Group the lines by tag and axis, since epochs and batches do not belong on one scale."""
    panels: dict[tuple[str, str], Panel] = {}
    for line in sorted(lines, key=lambda line: line.axis == DEFAULT_AXIS):
        axis = line.axis
        if axis == DEFAULT_AXIS:
            # A plain step has no unit, so an old TensorBoard run can join a new run's chart.
            named = [item for item in panels.values() if item.tag == line.tag]
            named = [item for item in named if item.axis != DEFAULT_AXIS]
            if len(named) == 1 and all(other.run != line.run for other in named[0].lines):
                axis = named[0].axis
        panels.setdefault((line.tag, axis), Panel(line.tag, axis, [])).lines.append(line)
    ranks = {name: rank for rank, name in enumerate(order)}
    return sorted(panels.values(), key=lambda item: (ranks.get(item.tag, len(ranks)), item.axis))
