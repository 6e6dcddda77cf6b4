"""One launch of a run: which process holds the folder, and how the launch ends."""

from sglog.session.options import DEFAULT_EXPERIMENT, DEFAULT_PROJECT, Options
from sglog.session.ref import FirstLaunch, Session, SessionRef

__all__ = [
    "DEFAULT_EXPERIMENT",
    "DEFAULT_PROJECT",
    "FirstLaunch",
    "Options",
    "Session",
    "SessionRef",
]
