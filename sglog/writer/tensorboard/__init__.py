"""TensorBoard's event files, which every run has."""

from sglog.writer.tensorboard.backfill import DeferredHistory, backfill
from sglog.writer.tensorboard.events import EventFile

__all__ = ["DeferredHistory", "EventFile", "backfill"]
