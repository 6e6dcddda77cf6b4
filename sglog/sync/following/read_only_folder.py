"""A run folder that another process writes, as a follower reads it."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from sglog._util import ErrorReporter, LoggerError
from sglog.format import Index, Manifest, Position, RollingLog, Status, all_files, journal, scan
from sglog.sync.following.manifest_watch import ManifestWatch
from sglog.sync.lease import TurnOverError
from sglog.sync.mirror_state import MirrorState
from sglog.sync.status import is_all_sent

_HOLE_SECONDS = 60.0  # after that it is damage, which every reader skips


class ReadOnlyRunFolder:
    """The `LocalRun` of one launch, whose index `refresh` keeps up with the job's records."""

    is_read_only = True

    def __init__(
        self, folder: Path, manifest: Manifest, reporter: ErrorReporter, flags: Mapping[str, bool]
    ) -> None:
        """`flags` replace the `save_*_remote` flags. Raises as `refresh` does."""
        self.folder, self.reporter = folder, reporter
        self.manifest = Manifest.from_json(manifest.to_json())
        self.settings = self.manifest.settings
        for key, value in flags.items():
            setattr(self.settings, key, value)
        self.opened_ns = time.time_ns()
        self.open_logs: list[RollingLog] = []
        self.index = Index.load(folder)
        self._hole_since = math.inf
        self._on_disk = ManifestWatch(folder)
        self._require_same_run()

    def drain(self) -> None:
        """Do nothing, since this process logs nothing."""

    def is_all_sent(self, state: MirrorState) -> bool:
        """Whether the launch is over, and a mirror's backend has all of the run."""
        is_over = self.manifest.status != "running"
        return is_over and is_all_sent(self.folder, self.manifest, self.index.end, state)

    def end(self, status: Status, ended: str | None) -> None:
        """Learn how the launch ended, and when unless it was killed. run.json is left alone."""
        launch = self.manifest.launches[-1]
        self.manifest.status = launch.status = status
        launch.ended = ended

    def refresh(self, on_media: Callable[[str], None]) -> None:
        """Add the new records to the index, and name their files to `on_media`.

        Raises:
            TurnOverError: The folder no longer holds this run, so the index is not to be used.
        """
        end, index = self._end_of_whole_records(), self.index
        if end <= index.end:
            return
        records = journal.read(self.folder, index.end)
        for record in itertools.takewhile(lambda record: record.position <= end, records):
            index.apply(record)
            if record.path is not None and record.kind not in ("checkpoint", "file"):
                for path in all_files(record):
                    on_media(path.relative_to(self.folder).as_posix())
            index.end = record.position
        self._require_same_run()

    def _end_of_whole_records(self) -> Position:
        """Return how far the records can be read. NFS can show zeros for what has yet to arrive."""
        end = self.index.end
        for block in scan(self.folder, end):
            if b"\0" in block.data and self.manifest.status == "running":
                self._hole_since = min(self._hole_since, time.monotonic())
                if time.monotonic() - self._hole_since < _HOLE_SECONDS:
                    return end
            end = Position(block.segment, block.offset + len(block.data))
        self._hole_since = math.inf
        return end

    def _require_same_run(self) -> None:
        """Raise TurnOverError if another run has taken the folder.

        A new run writes run.json before any record, so it is enough to check after reading.
        """
        try:
            current = self._on_disk.look()
        except LoggerError:
            current = None
        if current is None or current.id != self.manifest.id:
            raise TurnOverError(f"{self.folder} no longer holds the run")
