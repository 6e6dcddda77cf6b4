"""All that moves a run's data out of its folder or back: mirrors, uploads and downloads."""

from sglog.sync.closed_run import ClosedRun
from sglog.sync.dispatcher import describe_set_aside
from sglog.sync.download import Downloader
from sglog.sync.following import Event, Follower, Plan, ReadOnlyRunFolder, Target
from sglog.sync.job_sync import JobSync
from sglog.sync.manager import unique_names
from sglog.sync.mirror_state import (
    MirrorState,
    damaged_mirror_states,
    mirror_state_path,
    read_mirror_state,
    read_mirror_states,
)
from sglog.sync.restore import ANSWER_SECONDS, Restored, restore
from sglog.sync.run_store import RunStore, read_manifest
from sglog.sync.status import unsynced

__all__ = [
    "ANSWER_SECONDS",
    "ClosedRun",
    "Downloader",
    "Event",
    "Follower",
    "JobSync",
    "MirrorState",
    "Plan",
    "ReadOnlyRunFolder",
    "Restored",
    "RunStore",
    "Target",
    "damaged_mirror_states",
    "describe_set_aside",
    "mirror_state_path",
    "read_manifest",
    "read_mirror_state",
    "read_mirror_states",
    "restore",
    "unique_names",
    "unsynced",
]
