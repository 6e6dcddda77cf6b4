"""TensorBoard's event files, which every run has."""

from sglog.writer.tensorboard.backfill import backfill
from sglog.writer.tensorboard.events import EventFile

__all__ = ["EventFile", "backfill"]
