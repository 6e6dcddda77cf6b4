"""All that moves a run's data out of its folder or back: mirrors, uploads and downloads."""

from sglog.sync import remote_run
from sglog.sync.closed_run import ClosedRun
from sglog.sync.dispatcher import describe_set_aside
from sglog.sync.download import Downloader
from sglog.sync.manager import SyncManager, unique_names
from sglog.sync.mirror_state import (
    MirrorState,
    damaged_mirror_states,
    mirror_state_path,
    read_mirror_state,
    read_mirror_states,
)
from sglog.sync.status import unsynced

__all__ = [
    "ClosedRun",
    "Downloader",
    "MirrorState",
    "SyncManager",
    "damaged_mirror_states",
    "describe_set_aside",
    "mirror_state_path",
    "read_mirror_state",
    "read_mirror_states",
    "remote_run",
    "unique_names",
    "unsynced",
]
