"""`sglog plot`: curves compared across runs."""

from __future__ import annotations

import argparse
import contextlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sglog.cli import output, overview, ranking, selection, tag_filter
from sglog.cli.curves import Line, Panel, line_of
from sglog.reading.run import Run
from sglog.reading.runs import flat_config, read_each
from sglog.values import DEFAULT_AXIS

SUMMARY = "draw curves, compared across runs"
_EXAMPLES = """examples:
  sglog plot runs/* --tag 'valid/*' -o valid.png
  sglog plot runs/sweep --top 5 --max valid/accuracy -o best.png
  sglog plot runs/new old/tensorboard_logs --tag train/loss --smooth 0.9 --log-y -o loss.pdf"""
_SUFFIXES = (".png", ".svg", ".pdf")
_MAX_PANELS, _SETTINGS_IN_A_LABEL = 36, 4


@dataclass
class _Plotted:
    """What is kept of a run, so that only one is in memory at a time. A line has few points."""

    name: str
    tags: dict[str, str]
    lines: list[Line]
    config: dict[str, Any]
    scores: ranking.Scores
    summary_keys: list[str]
    criterion: ranking.Criterion | None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    parser.add_argument("runs", nargs="+", metavar="RUN", help=selection.RUNS_HELP)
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
    parser.add_argument(
        "--top",
        type=_count,
        metavar="N",
        help="only the N best runs: by --min or --max, their best_metric, or a drawn loss",
    )
    criteria = parser.add_mutually_exclusive_group()
    for flag, which in {"--min": "lowest", "--max": "highest"}.items():
        text = f"for --top, rank by the {which} value of this scalar or summary"
        criteria.add_argument(flag, metavar="METRIC", help=text)
    parser.add_argument("--all", action="store_true", help=selection.ALL_HELP)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 up, got {text!r}")
    return int(text)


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
    """Draw the chosen curves into a file. The exit code is 1 if a run could not be read."""
    from sglog.cli.chart import draw  # matplotlib is slow to import

    if args.top is None and (args.min, args.max) != (None, None):
        raise ValueError("--min and --max rank the runs for --top N")
    found = selection.named_runs(args.runs, args.all)
    runs, errors = read_each(found.items(), lambda run: _read(run, args), remote_at_once=1)
    if not runs:
        raise errors[0]
    for error in errors:
        output.print_error(error)
    if not (tags := {name: tag for item in runs for name, tag in item.tags.items()}):
        raise ValueError("there are no scalars to draw")
    keys = {key for item in runs for key in item.summary_keys}
    names = tag_filter.matching(args.tag or ["*"], tags, summary=keys)
    if not args.tag:  # a run that has just begun can have nothing but diagnostics
        names = tag_filter.metrics_among(names)
    order = [tags[name] for name in names]
    runs = _with_lines(runs, set(order))
    if args.top:
        runs = _best(runs, names, args)
    panels = _panels([line for item in runs for line in item.lines], order)
    if len(panels) > _MAX_PANELS:
        raise ValueError(
            f"{len(panels)} charts are too many; choose up to {_MAX_PANELS} with --tag"
        )
    labels = _labels(runs)
    draw(panels, labels, args.output, args.log_y)
    if args.json:
        charts = [
            {"tag": item.tag, "axis": item.axis, "runs": [line.run for line in item.lines]}
            for item in panels
        ]
        output.print_json({"output": str(args.output), "charts": charts, "labels": labels})
    return 1 if errors else 0


def _read(run: Run, args: argparse.Namespace) -> _Plotted:
    tags = tag_filter.tags_of(run, "scalar")
    chosen = tag_filter.chosen(args.tag, tags) if args.tag else tag_filter.metrics_among(list(tags))
    lines = [line_of(run.name, run.scalars(name), args.smooth) for name in chosen]
    scores = ranking.scores_of(run) if args.top else {}
    criterion = ranking.Criterion.of(run) if args.top else None
    return _Plotted(run.name, tags, lines, flat_config(run), scores, list(run.summary), criterion)


def _with_lines(runs: list[_Plotted], tags: set[str]) -> list[_Plotted]:
    """Keep only the lines of these tags, and the runs that have any."""
    for item in runs:
        item.lines = [line for line in item.lines if line.tag in tags]
        if not item.lines:
            output.print_error(f"{item.name} has none of these scalars")
    return [item for item in runs if item.lines]


def _best(runs: list[_Plotted], drawn: list[str], args: argparse.Namespace) -> list[_Plotted]:
    modes = (mode for mode in ("min", "max") if getattr(args, mode) is not None)
    given = next((ranking.Criterion(mode, getattr(args, mode)) for mode in modes), None)
    own = {item.criterion for item in runs if item.criterion}
    criterion = given or (own.pop() if len(own) == 1 else ranking.Criterion.by_name(drawn))
    by_name = {item.name: item for item in runs}
    best = criterion.best({item.name: item.scores for item in runs}, args.top)
    if given is None:
        output.print_error(f"drawing the {len(best)} of {len(runs)} runs with {criterion}")
    return [by_name[name] for name in best]


def _labels(runs: list[_Plotted]) -> dict[str, str]:
    """Return each run's name with the config values that differ, as in "3: lr=0.1, depth=18"."""
    keys = overview.differing([item.config for item in runs], briefly=True)
    keys = keys[:_SETTINGS_IN_A_LABEL]
    ends = [key.rpartition("/")[2] for key in keys]
    # "optimizer/lr" is "lr" unless there is another, but "name" alone would say nothing.
    short = {
        key: end if ends.count(end) == 1 and end not in ("name", "type", "_target_") else key
        for key, end in zip(keys, ends, strict=True)
    }
    labels = {}
    for item in runs:
        texts = {key: overview.brief_text(item.config[key]) for key in keys if key in item.config}
        settings = [
            f"{short[key]}={output.shortened(text, overview.SETTING_LENGTH)}"
            for key, text in texts.items()
            if text != item.name.rpartition("/")[2] or not isinstance(item.config[key], str)
        ]
        labels[item.name] = f"{item.name}: {', '.join(settings)}" if settings else item.name
    return labels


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
