"""`Backend`, what the built-in ones share, and a folder for each service."""

from sglog.backends.base import Backend, BusyError, RunInfo, StartOver

__all__ = ["Backend", "BusyError", "RunInfo", "StartOver"]
