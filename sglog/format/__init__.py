"""The run folder's format: its file names, manifest, records, index and lock.

A record is one logged value. The journal is all of a run's records, in files called segments. A
launch is one process's time with a run, which has several if it was resumed.
"""

from sglog.format import journal, layout
from sglog.format.alerts import ALERTS_TAG, Alert
from sglog.format.append_file import AppendFile
from sglog.format.best import BestSearch
from sglog.format.configs import Configs, leaves, merged
from sglog.format.heartbeat import BEAT_SECONDS, SHORTEST_SILENCE_SECONDS, Beat, HeartbeatWatch
from sglog.format.index import Index, IndexSummary, SeriesState, as_added, is_save
from sglog.format.journal import Journal
from sglog.format.kinds import (
    BASIC_KINDS,
    FILE_KINDS,
    KINDS,
    all_files,
    extra_files,
    preferring_mp4,
    with_fallback,
)
from sglog.format.lock import FolderBusyError, FolderLock, is_locked
from sglog.format.log_merge import merge_logs
from sglog.format.logged_data import curve_points, data_file, parse_data, read_data
from sglog.format.manifest import (
    REMOTE_FLAGS,
    DamagedManifestError,
    Launch,
    Manifest,
    Parent,
    Status,
    SyncSettings,
    new_run_id,
)
from sglog.format.non_finite import Onset
from sglog.format.previous import move_into, new_previous_folder, unnamed_label
from sglog.format.recency import is_written_since
from sglog.format.records import (
    CACHED_COLUMNS,
    Position,
    Record,
    ScalarColumns,
    ScalarPoint,
    ScalarRow,
    parse_line,
)
from sglog.format.rolling import RollingLog
from sglog.format.scanner import scan, segments
from sglog.format.summary import (
    SUMMARY_TAG,
    is_number,
    summary_numbers,
    summary_values,
    updated_summary,
    with_nested_removals,
)

__all__ = [
    "ALERTS_TAG",
    "BASIC_KINDS",
    "BEAT_SECONDS",
    "CACHED_COLUMNS",
    "FILE_KINDS",
    "KINDS",
    "REMOTE_FLAGS",
    "SHORTEST_SILENCE_SECONDS",
    "SUMMARY_TAG",
    "Alert",
    "AppendFile",
    "Beat",
    "BestSearch",
    "Configs",
    "DamagedManifestError",
    "FolderBusyError",
    "FolderLock",
    "HeartbeatWatch",
    "Index",
    "IndexSummary",
    "Journal",
    "Launch",
    "Manifest",
    "Onset",
    "Parent",
    "Position",
    "Record",
    "RollingLog",
    "ScalarColumns",
    "ScalarPoint",
    "ScalarRow",
    "SeriesState",
    "Status",
    "SyncSettings",
    "all_files",
    "as_added",
    "curve_points",
    "data_file",
    "extra_files",
    "is_locked",
    "is_number",
    "is_save",
    "is_written_since",
    "journal",
    "layout",
    "leaves",
    "merge_logs",
    "merged",
    "move_into",
    "new_previous_folder",
    "new_run_id",
    "parse_data",
    "parse_line",
    "preferring_mp4",
    "read_data",
    "scan",
    "segments",
    "summary_numbers",
    "summary_values",
    "tfrecord",  # loaded on demand, with its checksum library
    "unnamed_label",
    "updated_summary",
    "with_fallback",
    "with_nested_removals",
]
