"""Checkpoints in the run folder: saving them, telling whether one is whole, and retention."""

from sglog.checkpoints import attachments, fingerprint, folders, saving, trainer_checkpoints
from sglog.checkpoints.folders import listing_name
from sglog.checkpoints.retention import Retention
from sglog.checkpoints.trainer_checkpoints import BringIn, Entry

__all__ = [
    "BringIn",
    "Entry",
    "Retention",
    "attachments",
    "fingerprint",
    "folders",
    "listing_name",
    "saving",
    "trainer_checkpoints",
]
