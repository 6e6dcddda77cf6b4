"""From logging calls to the files of the run folder, on a thread of its own."""

from sglog.writer.device_scalars import Arrivals
from sglog.writer.inbox import Sender
from sglog.writer.local_run import LocalRun

__all__ = ["Arrivals", "LocalRun", "Sender"]
