"""Writing logging calls to the files of the run folder, off the training thread."""

from sglog.writer.device_scalars import DeviceScalarPoller
from sglog.writer.inbox import InboxSender
from sglog.writer.run_folder import OpenRunFolder
from sglog.writer.tensorboard import EventFile

__all__ = ["DeviceScalarPoller", "EventFile", "InboxSender", "OpenRunFolder"]
