"""Checkpoints in the run folder: saving them, telling whether one is whole, and retention.

Start at `model`, which has the forms that a checkpoint takes, and at `manager`, which saves one.
`collective` saves a sharded one from every rank.
`sglog.sync` uploads and downloads them, and asks this package what it may do.
"""

from sglog.checkpoints import (
    attachments,
    fingerprint,
    folders,
    integrity,
    sharded,
    trainer_checkpoints,
)
from sglog.checkpoints.collective import CollectiveCheckpoints
from sglog.checkpoints.inventory import CheckpointInventory
from sglog.checkpoints.manager import CheckpointManager, SaveRequest
from sglog.checkpoints.model import (
    BaseCheckpoint,
    LocalCopy,
    ShardedCheckpoint,
    TrainerCheckpoint,
    delete_save,
    files_of_record,
    is_part_of_a_save,
    last_file_of,
    saved_with,
)
from sglog.checkpoints.retention import Retention
from sglog.checkpoints.trainer_checkpoints import BringIn, Entry

__all__ = [
    "BaseCheckpoint",
    "BringIn",
    "CheckpointInventory",
    "CheckpointManager",
    "CollectiveCheckpoints",
    "Entry",
    "LocalCopy",
    "Retention",
    "SaveRequest",
    "ShardedCheckpoint",
    "TrainerCheckpoint",
    "attachments",
    "delete_save",
    "files_of_record",
    "fingerprint",
    "folders",
    "integrity",
    "is_part_of_a_save",
    "last_file_of",
    "saved_with",
    "sharded",
    "trainer_checkpoints",
]
