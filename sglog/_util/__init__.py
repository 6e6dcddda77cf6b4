"""Helpers that every package needs: errors, atomic files, JSON files and option validation."""

from sglog._util import atomic, metric_names
from sglog._util.atomic import TEMPORARY_PREFIX
from sglog._util.error_reporter import ErrorReporter, describe_error, log, sync_command
from sglog._util.errors import (
    DAMAGE_ERRORS,
    LoggerError,
    MissingFileError,
    describe_value,
    did_you_mean,
    unknown_name_message,
    with_subject,
)
from sglog._util.event import SignalSafeEvent
from sglog._util.json_files import json_number, load_json, write_json
from sglog._util.paths import is_safe_path, safe_join
from sglog._util.threads import NamedLocks, NoAnswerError, call_within
from sglog._util.validation import (
    URL_PATTERN,
    choice,
    clean_text,
    optional,
    read_option,
    text_matching,
    to_bool,
    to_list,
    to_local_path,
    to_seconds,
    to_text,
    whole_number,
)

__all__ = [
    "DAMAGE_ERRORS",
    "TEMPORARY_PREFIX",
    "URL_PATTERN",
    "ErrorReporter",
    "LoggerError",
    "MissingFileError",
    "NamedLocks",
    "NoAnswerError",
    "SignalSafeEvent",
    "atomic",
    "call_within",
    "choice",
    "clean_text",
    "describe_error",
    "describe_value",
    "did_you_mean",
    "is_safe_path",
    "json_number",
    "load_json",
    "log",
    "metric_names",
    "optional",
    "read_option",
    "safe_join",
    "sync_command",
    "text_matching",
    "to_bool",
    "to_list",
    "to_local_path",
    "to_seconds",
    "to_text",
    "unknown_name_message",
    "whole_number",
    "with_subject",
    "write_json",
]
