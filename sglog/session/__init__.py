"""One launch of a run: its options, which process holds the folder, and how the launch ends."""

from sglog.session.exits import call_at_exit
from sglog.session.options import (
    DEFAULT_EXPERIMENT,
    DEFAULT_PROJECT,
    OPTIONS,
    LoggerOptions,
    check_options,
    default_name,
    for_summary_writer,
    warn_of_unlikely_mode,
    with_defaults,
)
from sglog.session.ref import FirstLaunch, Session, SessionRef

__all__ = [
    "DEFAULT_EXPERIMENT",
    "DEFAULT_PROJECT",
    "OPTIONS",
    "FirstLaunch",
    "LoggerOptions",
    "Session",
    "SessionRef",
    "call_at_exit",
    "check_options",
    "default_name",
    "for_summary_writer",
    "warn_of_unlikely_mode",
    "with_defaults",
]
