"""`sglog fork`: a new run that begins with another run's history."""

from __future__ import annotations

import argparse
import os
from pathlib import Path

from sglog.cli import output
from sglog.forking import Fork, fork_run
from sglog.format import Index
from sglog.storage import is_url

SUMMARY = "make a new run from another's history, up to a checkpoint or whole"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder, or s3://bucket/prefix/name")
    parser.add_argument("new", metavar="NEW", help="the new run's folder, such as runs/lower-lr")
    parser.add_argument(
        "--at",
        metavar="CHECKPOINT",
        help="take only this checkpoint, and the history up to it: its name, tag, step or path",
    )


def run(args: argparse.Namespace) -> int:
    """Make the fork, say how to continue it, and return the exit code."""
    if is_url(args.new):
        raise ValueError(
            f"NEW must be a local folder, not {args.new}. `sglog sync NEW --to URL` then stores it."
        )
    fork = fork_run(args.run, Path(os.path.expanduser(args.new)), args.at)
    _warn_if_diverged(fork)
    if args.json:
        report = {"id": fork.id, "location": str(fork.folder), "parent": fork.parent.to_json()}
        output.print_json({**report, "records": fork.records, "files": fork.files})
    else:
        _print(fork)
    return 0


def _warn_if_diverged(fork: Fork) -> None:
    """The parent's alert stays with the parent, and a curve that is NaN already raises no other."""
    diverged = Index.load(fork.folder).non_finite.current
    if diverged and fork.parent.checkpoint:
        tag, *others = diverged
        more = f" and {len(others)} more" if others else ""
        output.print_error(f"{tag}{more} had become NaN or infinite by {fork.parent.checkpoint}")


def _print(fork: Fork) -> None:
    arguments = [f"experiment_name={fork.folder.name!r}", "resumed=True"]
    if fork.folder.parent != Path("runs").absolute():
        arguments.insert(1, f"checkpoints_dir_path={str(fork.folder)!r}")
    rows = [
        ["Run", str(fork.folder)],
        ["Forked from", str(fork.parent)],
        ["Records", str(fork.records)],
        ["Files", output.shortened(", ".join(fork.files) or "none", 200)],
        ["Continue with", ", ".join(arguments)],
    ]
    output.print_table(rows)
