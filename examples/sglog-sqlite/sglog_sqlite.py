"""A complete sglog backend: any number of runs in one SQLite file. Its key is `sqlite`."""

import json
import os
import sqlite3

import sglog

SCHEMA = """
CREATE TABLE IF NOT EXISTS runs (id PRIMARY KEY, project, name, status);
CREATE TABLE IF NOT EXISTS records (
    run, segment, offset, kind, name, axis, step, time, value, PRIMARY KEY (run, segment, offset)
);
"""
FILE_KINDS = ("image", "video", "audio", "table")


class SqliteBackend(sglog.Backend):
    name = "sqlite"

    def __init__(self, path: str = "runs.db") -> None:
        self.path = os.path.abspath(path)

    def options(self) -> dict[str, str]:
        return {"path": self.path}  # from which `sglog sync` makes this backend again

    def open(self, run: sglog.RunInfo) -> None:
        self.run, self.db = run, sqlite3.connect(self.path, timeout=1)  # sglog does the retrying
        self.db.executescript(SCHEMA)
        self.set_status("running")

    def write(self, record: sglog.Record) -> None:
        if record.kind in ("scalar", "text"):
            value = record.value  # SQLite stores NaN as NULL
        elif record.kind in ("config", "histogram"):
            value = json.dumps(record.value)
        elif record.kind in FILE_KINDS and record.path and record.path.exists():
            value = record.path.read_bytes()
        else:
            return
        # After a kill a record can come twice. Its position, the primary key, is the same.
        place = (self.run.id, *record.position)
        row = (*place, record.kind, record.name, record.axis, record.step, record.time, value)
        self.db.execute("INSERT OR IGNORE INTO records VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)

    def flush(self) -> None:
        self.db.commit()

    def close(self, status: str) -> None:
        self.set_status(status)
        self.db.close()

    def set_status(self, status: str) -> None:
        row = (self.run.id, self.run.project_name, self.run.experiment_name, status)
        self.db.execute("REPLACE INTO runs VALUES (?, ?, ?, ?)", row)
        self.db.commit()
