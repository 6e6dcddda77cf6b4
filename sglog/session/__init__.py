"""One launch of a run: its options, which process holds the folder, and how the launch ends."""

from sglog.session.options import (
    DEFAULT_EXPERIMENT,
    DEFAULT_PROJECT,
    OPTIONS,
    LoggerOptions,
    check_options,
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
    "check_options",
    "with_defaults",
]
