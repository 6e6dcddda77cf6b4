"""Checkpoints in the run folder: saving them, telling whether one is whole, and retention.

Start at `model`, which has the forms that a checkpoint takes, and at `manager`, which saves one.
`sglog.sync` uploads and downloads them, and asks this package what it may do.
"""

from sglog.checkpoints import (
    attachments,
    fingerprint,
    folders,
    integrity,
    saving,
    trainer_checkpoints,
)
from sglog.checkpoints.inventory import CheckpointInventory
from sglog.checkpoints.manager import CheckpointManager
from sglog.checkpoints.model import BaseCheckpoint, LocalCopy, files_of_record
from sglog.checkpoints.retention import Retention
from sglog.checkpoints.trainer_checkpoints import BringIn, Entry

__all__ = [
    "BaseCheckpoint",
    "BringIn",
    "CheckpointInventory",
    "CheckpointManager",
    "Entry",
    "LocalCopy",
    "Retention",
    "attachments",
    "files_of_record",
    "fingerprint",
    "folders",
    "integrity",
    "saving",
    "trainer_checkpoints",
]
