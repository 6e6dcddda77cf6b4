"""Chooses the files that a backend sends for a "file" or "checkpoint" record."""

from __future__ import annotations

from sglog.backends.base import RunInfo
from sglog.checkpoints import fingerprint
from sglog.format import Record


def is_last_save(record: Record, run: RunInfo) -> bool:
    """Return whether the file is still the save that an earlier launch's record tells of."""
    is_last = run.checkpoints.get(record.tag) == record.meta
    return is_last and fingerprint.is_save(run.folder / record.tag, record.meta)
