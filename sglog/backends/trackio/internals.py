"""Trackio's local store, and all else that needs more of the client than its documented names.

Those names cannot give a row an id or a time, which resuming without duplicates depends on.
"""

from __future__ import annotations

import functools
import json
import os
import re
import shutil
import time
from pathlib import Path
from typing import Any

from trackio import cas, fragments, remote_client, utils
from trackio.media import get_project_media_path
from trackio.sqlite_storage import SQLiteStorage

from sglog._util import LoggerError, atomic, log
from sglog.format import layout

# The last five are in each row that the dashboard makes.
_RESERVED_KEYS = {
    *utils.RESERVED_KEYS,
    "run_id",
    "series_key",
    "data_type",
    "x_axis",
    "constructor",
}
project_folder = utils.canonical_project_name
check_artifact_path = cas.validate_logical_path
space_url = remote_client._space_id_to_url
# It takes two look-ups in an index, whereas Trackio's list of runs reads all rows of the project.
_FIND_RUN = (
    "SELECT run_name, config, EXISTS(SELECT 1 FROM metrics WHERE log_id = CAST(x'{}' AS TEXT)) "
    "FROM configs WHERE run_id = CAST(x'{}' AS TEXT)"
)


def series_key(name: str) -> str:
    """Return the name, or behind two underscores one that Trackio would take for something else."""
    if name in _RESERVED_KEYS or re.search(r"^__|[\\\n\r]", name):  # charts fail on these three
        return "__" + re.sub(r"[%\\\n\r]", lambda match: f"%{ord(match[0]):02X}", name)
    return name


@functools.cache  # so that it warns once
def allowed_project_name(name: str) -> str:
    """Return the name, or another one if Trackio could not make its files from it."""
    try:
        SQLiteStorage.validate_project_name(name)
        if len(name.encode()) <= 200:
            return name
    except ValueError:
        pass
    allowed = f"sglog-{layout.slug(name)}"
    log.warning("sglog: Trackio cannot name a project %r, so the run is in %r.", name, allowed)
    return allowed


class TrackioStore:
    """The projects under TRACKIO_DIR. `ServerStore` does the same by requests.

    On a network file system, where several machines must not write to one SQLite database, rows go
    into files of Trackio's inbox. Its dashboard imports those.
    """

    uses_inbox = False

    def __init__(self) -> None:
        # Not `utils.get_storage_mode()`, which prints.
        mode = os.environ.get("TRACKIO_STORAGE_MODE", "").strip().lower()
        is_shared = mode != "sqlite" and utils.is_network_filesystem(utils.TRACKIO_DIR)
        self.uses_inbox = mode == "jsonl" or is_shared

    def find_run(self, project: str, run_id: str, row_id: str) -> tuple[str, dict[str, Any], bool]:
        """Return a run's name and config, which are empty for a new one, and if it has that row."""
        if self.uses_inbox:  # its files are imported in the order of their paths
            prefix = layout.slug(run_id)
            self._inbox = fragments.FragmentWriter(f"{prefix}-{time.time_ns()}")
            paths = fragments.local_inbox_dir().glob(f"{prefix}-*/*.jsonl")
            for path in sorted(paths, reverse=True):
                if "config" in (entry := fragments.parse_fragment_bytes(path.read_bytes())[0]):
                    return entry["run"], entry["config"], True
        sql = _FIND_RUN.format(row_id.encode().hex(), run_id.encode().hex())
        try:
            rows = self.query(project, sql)
        except (OSError, ValueError) as error:
            if "no such column: run_id" in str(error):
                advice = "was made by a Trackio whose runs had no ids. Choose another project_name."
                raise LoggerError(f"the project {project!r} {advice}") from None
            if not re.search("' not found|no such table", str(error)):  # a new project
                raise
            rows = []
        name, config, has_row = rows[0].values() if rows else ("", "{}", False)
        return name, json.loads(config), has_row

    def dashboard_url(self, project: str, run_id: str) -> str | None:
        """Return the dashboard with this run selected. Only a server has one."""
        return None

    def query(self, project: str, sql: str) -> Any:
        """Return the rows that a SELECT finds, as dicts."""
        return SQLiteStorage.query_project(project, sql)["rows"]

    def log(self, rows: list[dict[str, Any]]) -> None:
        """Store rows and the first one's config together. A row with a known id is left out."""
        self._insert([fragments.metric_record(row) for row in rows])

    def alert(self, alert: dict[str, Any]) -> None:
        """Store an alert, unless its id is known."""
        self._insert([fragments.alert_record(alert)])

    def _insert(self, entries: list[dict[str, Any]]) -> None:
        (self._inbox.write_local if self.uses_inbox else fragments.import_records)(entries)

    def put_media(self, project: str, run_id: str, name: str, file: Any) -> None:
        """Store a media file as `<project folder>/<run_id>/<name>`."""
        with atomic.replacing(get_project_media_path(project, run_id) / name, False) as target:
            shutil.copyfileobj(file, target)

    def put_blob(self, project: str, digest: str, file: Any) -> None:
        """Store the contents of an artifact's file under their SHA-256 digest."""
        chunks = iter(lambda: file.read(2**20), b"")
        cas.stage_blob_from_chunks(chunks, digest, cas.blob_path(project, digest))

    def get_blob(self, project: str, digest: str, target: Path) -> None:
        """Copy what `put_blob` stored to `target`."""
        shutil.copyfile(cas.blob_path(project, cas.validate_digest(digest)), target)

    def artifact(self, project: str, name: str) -> Any:
        """Return the latest version of an artifact, with its "manifest", or None."""
        return SQLiteStorage.get_artifact_manifest(project, name, None)

    def commit_artifact(self, **version: Any) -> None:
        """Make a version of an artifact from stored blobs."""
        SQLiteStorage.commit_artifact_version(**version)
