"""The `sglog` command."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from sglog.errors import LoggerError
from sglog.options import seconds
from sglog.version import __version__


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="sglog", description="Work with sglog's run folders.")
    parser.add_argument("--version", action="version", version=f"sglog {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    summary = "send what a run still owes to its backends and its storage"
    sync = commands.add_parser("sync", help=summary, description=f"{summary.capitalize()}.")
    sync.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="a run folder")
    sync.add_argument(
        "--timeout",
        type=seconds,
        default=60.0,
        metavar="SECONDS",
        help="give up on a service after this long without progress (default: 60)",
    )
    given = parser.parse_args(arguments)
    try:
        return max([_sync(folder, given.timeout) for folder in given.runs])
    except KeyboardInterrupt:
        return 130


def _sync(folder: Path, timeout: float) -> int:
    from sglog.cli.sync import sync

    try:
        debts = sync(folder.expanduser().absolute(), timeout)
    except (LoggerError, OSError, ValueError) as error:
        print(f"sglog: {error}", file=sys.stderr)
        return 2
    for debt in debts:
        print(f"sglog: {folder}: {debt}", file=sys.stderr)
    if not debts:
        print(f"{folder}: everything has arrived")
    return 1 if debts else 0
