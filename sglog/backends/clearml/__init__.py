"""Mirrors a run to a ClearML task."""

from sglog.backends.clearml.backend import ClearMLBackend

__all__ = ["ClearMLBackend"]
