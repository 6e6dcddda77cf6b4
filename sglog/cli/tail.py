"""`sglog tail`: follow a run until it ends."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import math
import os
import sys
import time
from collections.abc import Iterator

from sglog._util import LoggerError, did_you_mean, metric_names, to_seconds
from sglog.cli import output, tag_filter, tail_lines
from sglog.format import layout
from sglog.reading import identity
from sglog.reading.live import LiveRun, Snapshot
from sglog.reading.search import find_runs
from sglog.reading.source import Source

SUMMARY = "follow a run: its last values, speed and alerts"
_EXAMPLES = """On a terminal this keeps one screen up to date. Otherwise it prints a line for each
change. It waits for a run that does not exist yet, and ends when the run does.

examples:
  sglog tail runs/resnet18
  sglog tail runs/resnet18 --tag 'valid/*' --wait inf
  sglog tail runs/resnet18 --interval 60 >> progress.txt"""
_LOCAL_SECONDS, _REMOTE_SECONDS = 1.0, 15.0
_SHORTEST_SECONDS = 0.05
_REQUEUE_SECONDS = 60.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    parser.add_argument("run", metavar="RUN", help=output.RUN_HELP)
    parser.add_argument(
        "--tag", action="append", metavar="GLOB", help="only these scalars; can be repeated"
    )
    parser.add_argument(
        "--interval",
        type=_interval,
        metavar="SECONDS",
        help=f"between looks (default: {_LOCAL_SECONDS:g}, or {_REMOTE_SECONDS:g} for a URL)",
    )
    parser.add_argument(
        "--wait",
        type=to_seconds,
        metavar="SECONDS",
        help="after the run ends, wait this long for a resume or a new run; inf waits for good "
        f"(default: {_REQUEUE_SECONDS:g} if it was interrupted, else 0)",
    )
    parser.add_argument("--once", action="store_true", help="show where the run stands, and end")


def _interval(text: str) -> float:
    with contextlib.suppress(ValueError):
        if _SHORTEST_SECONDS <= float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"expected seconds from {_SHORTEST_SECONDS} up, got {text!r}")


def run(args: argparse.Namespace) -> int:
    """Follow the run. The exit code is 0 however the run ended."""
    live = LiveRun(args.run)
    first = live.look()
    if first.status == "waiting":
        _refuse_what_will_be_no_run(args.run, args.once)
    interval = args.interval or (_REMOTE_SECONDS if "://" in args.run else _LOCAL_SECONDS)
    looks = iter([first]) if args.once else _follow(live, first, interval, args.wait)
    snapshots = _with_chosen_curves(looks, args.tag)
    if args.json or not sys.stdout.isatty() or os.environ.get("TERM") in ("dumb", "unknown"):
        tail_lines.print_changes(snapshots, args.run, args.json)
    else:
        from sglog.cli import tail_screen  # rich is slow to import

        tail_screen.show(snapshots, args.run)
    return 0


def _refuse_what_will_be_no_run(location: str, is_needed_now: bool) -> None:
    """Raise rather than wait, for a file or for a folder of runs."""
    if os.path.isfile(os.path.expanduser(location)):
        raise ValueError(f"{location} is not a folder")
    with contextlib.suppress(FileNotFoundError):
        for found in find_runs(Source.at(location), with_previous=False):
            if not found.path:  # it has just begun
                break
            if found.path.partition("/")[0] != layout.PREVIOUS:
                example = f"{location.rstrip('/')}/{found.path}"
                raise ValueError(f"{location} is a folder of runs; name one, such as {example}")
    if is_needed_now:
        raise ValueError(f"there is no run at {location}")


def _follow(
    live: LiveRun, snapshot: Snapshot, interval: float, wait: float | None
) -> Iterator[Snapshot]:
    """Yield a snapshot every `interval` seconds, until the run has stayed ended for the wait."""
    unchanged_since, failure = time.monotonic(), None
    if wait is None and snapshot.last_active:  # an old run is not about to be requeued
        unchanged_since -= max(0, time.time() - snapshot.last_active)
    while True:
        yield snapshot
        usual = _REQUEUE_SECONDS if snapshot.status == "interrupted" else 0
        is_due = time.monotonic() - unchanged_since >= (usual if wait is None else wait)
        if snapshot.status in identity.ENDED and is_due and not snapshot.may_be_alive:
            return
        time.sleep(interval)
        before = snapshot
        try:
            snapshot, failure = live.look(), None
        except (LoggerError, OSError) as error:  # an outage of the store or the mount can pass
            if failure is None:
                output.print_error(f"{error}; trying again")
            failure = error
        if (snapshot.status, snapshot.last_active) != (before.status, before.last_active):
            unchanged_since = time.monotonic()


def _with_chosen_curves(
    snapshots: Iterator[Snapshot], globs: list[str] | None
) -> Iterator[Snapshot]:
    """Keep the curves that match a glob, or else the metrics with the results first."""
    unchecked, names, known = list(globs or ()), [], set[str]()
    for snapshot in snapshots:
        curves = snapshot.curves
        if curves.keys() != known:
            known, tags = set(curves), {name: curve.tag for name, curve in curves.items()}
            metrics = sorted(tag_filter.metrics_among(list(curves)), key=metric_names.interest)
            names = tag_filter.chosen(globs, tags) if globs else metrics
            # A glob may be misspelt, or its scalar not be logged before the first epoch ends.
            for glob in (glob for glob in unchecked if not tag_filter.chosen([glob], tags)):
                output.print_error(f"no scalar matches {glob!r} yet{did_you_mean(glob, tags)}")
            unchecked = []
        yield dataclasses.replace(snapshot, curves={name: curves[name] for name in names})
