"""A task in a folder, in the form that the client's `Task.import_offline_session` reads."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

from sglog._util import load_json, write_json
from sglog.backends.base import RunInfo
from sglog.backends.clearml.task import (
    ClearMLTask,
    Json,
    artifacts_of,
    new_task_fields,
    project_name,
)
from sglog.backends.client_process import ClientProcess


class OfflineTask(ClearMLTask):
    """The offline session of one run. Each launch adds to it."""

    def __init__(self, client: ClientProcess, run: RunInfo, tags: Sequence[str], root: Path):
        super().__init__(client, f"offline-{run.id}")
        self.folder = root / self.id
        self._places = [(self.folder / "data").as_posix()] * 2
        if self.read() is None:
            self.folder.mkdir(parents=True, exist_ok=True)
            names = {"id": self.id, "project_name": project_name(run)}
            self.edit(**new_task_fields(run, tags), **names, offline_folder=self.folder.as_posix())

    def read(self, *fields: str) -> Json | None:
        return load_json(self.folder / "task.json", Json)

    def edit(self, **fields: object) -> None:
        write_json(self.folder / "task.json", {**(self.read() or {}), **fields})

    def set_status(self, action: str) -> None:
        self.edit(status="in_progress" if action == "started" else action)

    def add_artifacts(self, artifacts: list[Json]) -> None:
        held = artifacts_of(self.read())
        self.edit(execution={"artifacts": [*{a["key"]: a for a in held + artifacts}.values()]})

    def add_events(self, events: list[Json]) -> Json:
        if events[0]["type"] == "log":  # these come alone, and the client adds their type itself
            name, events = "log.jsonl", [_line(event) for event in events]
        else:
            name = "metrics.jsonl"
        with (self.folder / name).open("a") as file:
            file.write(f"{json.dumps(events)}\n")
        return {}

    def has_line(self, event: Json) -> bool:
        path = self.folder / "log.jsonl"
        return path.is_file() and json.dumps([_line(event)]) in path.read_text().splitlines()


def _line(event: Json) -> Json:
    return {key: value for key, value in event.items() if key != "type"}
