"""Run with `pytest examples/sglog-sqlite`."""

import contextlib
import json
import math
import sqlite3

import pytest
from sglog_sqlite import SqliteBackend

from sglog.testing import BackendContract


class TestSqlite(BackendContract):
    kinds = ("scalar", "text", "image", "video", "audio", "histogram", "table")

    @pytest.fixture(autouse=True)
    def database(self, tmp_path_factory):
        self.path = tmp_path_factory.mktemp("database") / "runs.db"
        with contextlib.closing(sqlite3.connect(self.path)) as self.db:
            yield

    def create_backend(self):
        return SqliteBackend(self.path)

    def read(self, run, kind, name):
        query = "SELECT step, time, value FROM records WHERE (run, kind, name) = (?, ?, ?)"
        for step, time, value in self.db.execute(query, (run.id, kind, name)).fetchall():
            if kind == "histogram":
                value = [json.loads(value)[key] for key in ("edges", "counts")]
            elif kind == "table":
                value = [json.loads(value)[key] for key in ("columns", "rows")]
            yield step, time, math.nan if value is None else value

    def read_config(self, run):
        query = "SELECT value FROM records WHERE (run, kind) = (?, 'config') ORDER BY time"
        configs = [json.loads(text) for (text,) in self.db.execute(query, (run.id,))]
        return {key: value for config in configs for key, value in config.items()}

    def read_status(self, run):
        return self.db.execute("SELECT status FROM runs WHERE id = ?", (run.id,)).fetchall()[0][0]

    @contextlib.contextmanager
    def outage(self):
        self.db.execute("BEGIN EXCLUSIVE")
        yield
        self.db.rollback()
