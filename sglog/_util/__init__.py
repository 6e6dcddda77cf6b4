"""What every package needs: errors, atomic files, JSON files and the readers of options."""

from sglog._util import atomic
from sglog._util.atomic import TEMPORARY_PREFIX
from sglog._util.error_reporter import ErrorReporter, log, reason, sync_command
from sglog._util.errors import (
    DAMAGE_ERRORS,
    LoggerError,
    MissingFileError,
    about,
    describe,
    unknown,
)
from sglog._util.event import SignalSafeEvent
from sglog._util.json_files import json_number, load_json, read_json, write_json
from sglog._util.paths import inside, is_relative
from sglog._util.shapes import NULL, NUMBER, Absent, fits
from sglog._util.validation import (
    URL,
    choice,
    clean,
    flag,
    local_path,
    one_or_many,
    optional,
    read,
    seconds,
    text,
    whole_number,
)

__all__ = [
    "DAMAGE_ERRORS",
    "NULL",
    "NUMBER",
    "TEMPORARY_PREFIX",
    "URL",
    "Absent",
    "ErrorReporter",
    "LoggerError",
    "MissingFileError",
    "SignalSafeEvent",
    "about",
    "atomic",
    "choice",
    "clean",
    "describe",
    "fits",
    "flag",
    "inside",
    "is_relative",
    "json_number",
    "load_json",
    "local_path",
    "log",
    "one_or_many",
    "optional",
    "read",
    "read_json",
    "reason",
    "seconds",
    "sync_command",
    "text",
    "unknown",
    "whole_number",
    "write_json",
]
