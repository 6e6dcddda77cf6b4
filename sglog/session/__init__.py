"""One launch of a run: which process holds the folder, and how the launch ends."""

from sglog.session.options import DEFAULT_EXPERIMENT, DEFAULT_PROJECT, Options
from sglog.session.ref import FirstLaunch, Handle, Session

__all__ = ["DEFAULT_EXPERIMENT", "DEFAULT_PROJECT", "FirstLaunch", "Handle", "Options", "Session"]
