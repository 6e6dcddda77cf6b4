"""`sglog sync`: its arguments, and its report on each run."""

from __future__ import annotations

import argparse
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sglog._util import to_seconds
from sglog.cli import following, output, sending

SUMMARY = "send what has not arrived of a run, or all of it to another backend or storage"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="a run folder")
    parser.add_argument(
        "--follow",
        action="store_true",
        help="keep sending the runs of jobs that have no network, until Ctrl-C. "
        "Each RUN may then be any folder with runs under it",
    )
    parser.add_argument(
        "--to",
        metavar="PLACE",
        help="wandb, mlflow, trackio, clearml, another backend's key, s3://bucket/prefix or "
        "./folder (default: the run's own backends and storage)",
    )
    parser.add_argument(
        "--set",
        type=_option,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="an option for --to, such as entity=lab or save_checkpoints_remote=false",
    )
    # Abbreviations are allowed here, and this one meant --timeout before there was a --to.
    parser.add_argument(
        "--t", type=to_seconds, dest="timeout", default=60.0, help=argparse.SUPPRESS
    )
    parser.add_argument(
        "--timeout",
        type=to_seconds,
        default=60.0,
        metavar="SECONDS",
        help="give up on a service after this long without progress, or with --follow "
        "take a job for dead after this long without a sign of life (default: 60)",
    )


def _option(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, got {text!r}")
    return name, value


def run(given: argparse.Namespace) -> int:
    """Send each run. Return 0 if all has arrived, 1 if something has not, and 2 for an error."""
    send, destination = functools.partial(sending.send_unsynced, timeout=given.timeout), None
    if given.to is not None:
        try:
            destination = sending.Destination.checked(given.to, dict(given.set))
        except TypeError as error:
            raise ValueError(error) from None
        send = functools.partial(sending.send_to, destination=destination, timeout=given.timeout)
    elif given.set:
        raise ValueError("--set needs --to")
    if given.follow:
        return following.follow(given.runs, destination, given.timeout, given.json)
    results = [_send_and_report(send, folder, given.json) for folder in given.runs]
    if given.json:
        output.print_json(results)
    return max(2 if result["error"] else 1 if result["unsynced"] else 0 for result in results)


def _send_and_report(
    send: Callable[[Path], list[str]], folder: Path, is_json: bool
) -> dict[str, Any]:
    try:
        unsynced = send(folder.expanduser().absolute())
    except output.EXPECTED_ERRORS as error:
        output.print_error(error)
        message = str(error) or type(error).__name__
        return {"run": str(folder), "unsynced": [], "set_aside": [], "error": message}
    set_aside = sending.set_aside(folder.expanduser())
    for line in [*set_aside, *unsynced]:
        output.print_error(f"{folder}: {line}")
    if not unsynced and not is_json:
        print(output.printable(f"{folder}: everything{' else' * bool(set_aside)} has arrived"))
    return {"run": str(folder), "unsynced": unsynced, "set_aside": set_aside, "error": None}
