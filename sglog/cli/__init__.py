"""The `sglog` command.

Each command is a module with a `SUMMARY`, `add_arguments(parser)` and `run(args) -> int`.
`args.json` is there for all of them.
"""

from __future__ import annotations

import argparse
import importlib
import io
import logging
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from sglog.cli import output
from sglog.version import __version__

_COMMANDS = ("ls", "show", "tail", "plot", "export", "fork", "sync")
_INTERRUPTED, _BROKEN_PIPE = 130, 141  # as a shell reports those signals


class _Parser(argparse.ArgumentParser):
    """Reports a bad argument in one line, like the command's other errors."""

    def error(self, message: str) -> NoReturn:
        output.print_error(f"{message} (see {self.prog} --help)")
        self.exit(2)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command with these arguments, by default the process's, and return its exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # not every locale can spell every tag
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings = output.WarningHandler()
    logging.getLogger("sglog").addHandler(warnings)
    try:
        words = sys.argv[1:] if arguments is None else arguments
        # Importing the other commands would double the time that this one takes to start.
        names = [name for name in words[:1] if name in _COMMANDS] or _COMMANDS
        args = _parser(names).parse_args(words)
        code: int = args.command(args)
        sys.stdout.flush()
        return code
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would try to flush once more at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    except output.EXPECTED_ERRORS as error:
        output.print_error(error)
        return 2
    finally:
        logging.getLogger("sglog").removeHandler(warnings)


def _parser(names: Sequence[str]) -> argparse.ArgumentParser:
    parser = _Parser(
        prog="sglog",
        description="Work with logged training runs.",
        epilog="Each command has a --help of its own.",
    )
    parser.add_argument("--version", action="version", version=f"sglog {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in names:
        module = importlib.import_module(f"sglog.cli.{name}")
        command = commands.add_parser(
            name,
            help=module.SUMMARY,
            description=f"{module.SUMMARY[0].upper()}{module.SUMMARY[1:]}.",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=name == "sync",  # as released; elsewhere a new flag could break a script
        )
        module.add_arguments(command)
        command.add_argument("--json", action="store_true", help="print JSON, for scripts")
        command.set_defaults(command=module.run)
    return parser
