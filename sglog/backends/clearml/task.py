"""A task on a ClearML server: finding or creating it, and the requests that change it."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sglog.backends.base import RunInfo
from sglog.backends.client_process import ClientProcess

Json = dict[str, Any]


class ClearMLTask:
    """Requests about one task. Each raises OSError in an outage, and RefusedError for a 400."""

    def __init__(self, client: ClientProcess, task_id: str) -> None:
        self.id, self.client = task_id, client
        self._places: list[str] = []  # where media goes, and where artifacts do

    @classmethod
    def for_run(cls, client: ClientProcess, run: RunInfo, tags: Sequence[str]) -> ClearMLTask:
        """Create the run's task, unless an earlier request whose answer was lost has done so."""
        fields = {**new_task_fields(run, tags), "project": _project_id(client, project_name(run))}
        described = {"fields": ["comment"], "pattern": re.escape(fields["comment"])}
        query = {"project": [fields["project"]], "status": ["created"], "_all_": described}
        found = client.call("request", "tasks.get_all", {**query, "only_fields": ["id"]})["tasks"]
        task = found[0] if found else client.call("request", "tasks.create", fields)
        return cls(client, task["id"])

    def read(self, *fields: str) -> Json | None:
        """Return these fields, or None if there is no such task. An empty one can be missing."""
        query = {"id": [self.id], "only_fields": fields, "search_hidden": True}
        return next(iter(self.client.call("request", "tasks.get_all", query)["tasks"]), None)

    def edit(self, **fields: object) -> None:
        """Replace these fields."""
        self._change("edit", **fields)

    def set_status(self, action: str) -> None:
        """Make the task "started", "completed", "failed" or "stopped", unless it is another's."""
        if self.id != inherited_id():  # its client would take that for Abort, and end the process
            self._change(action)

    def add_artifacts(self, artifacts: list[Json]) -> None:
        """List uploaded files as artifacts, in place of any with the same keys."""
        self._change("add_or_update_artifacts", artifacts=artifacts)

    def add_events(self, events: list[Json]) -> Json:
        """Send events, and return how many of them failed for each cause."""
        return self.client.call("request", "events.add_batch", events).get("errors_info") or {}

    def has_line(self, event: Json) -> bool:
        """Return whether the console already has this line."""
        query = {"task": self.id, "from_timestamp": event["timestamp"] - 1, "batch_size": 100}
        query["navigate_earlier"] = False
        lines = self.client.call("request", "events.get_task_log", query)["events"]
        return any(all(line[key] == event[key] for key in ("timestamp", "msg")) for line in lines)

    def upload(self, source: Path | bytes, key: str, is_artifact: bool) -> tuple[str, int]:
        """Store a file where the client would, and return its URL and size."""
        if not self._places:
            files, default = self.client.call("file_servers")
            self._places = [files, self._output_destination() or default or files]
        url = f"{self._places[is_artifact].rstrip('/')}/{key}"
        stored: tuple[str, int] = self.client.call("upload", source, url)
        return stored

    def _output_destination(self) -> str | None:
        """Return the place for artifacts that is set on the task, or else on its project."""
        task = self.read("output.destination", "project") or {}
        chosen: str | None = task.get("output", {}).get("destination")
        if not chosen and task.get("project"):
            query = {"id": [task["project"]], "search_hidden": True}
            for project in self.client.call("request", "projects.get_all", query)["projects"]:
                chosen = project.get("default_output_destination")
        return chosen

    def _change(self, action: str, **fields: object) -> None:
        self.client.call("request", f"tasks.{action}", {"task": self.id, "force": True, **fields})


def artifacts_of(task: Json | None) -> list[Json]:
    """Return the artifacts among the fields that `ClearMLTask.read` gave."""
    return list((task or {}).get("execution", {}).get("artifacts", ()))


def inherited_id() -> str | None:
    """Return the task that the script's own `Task.init`, or a ClearML agent, has open."""
    opened = os.environ.get("CLEARML_PROC_MASTER_ID", "").partition(":")[2]
    return opened or os.environ.get("CLEARML_TASK_ID") or None


def new_task_fields(run: RunInfo, tags: Sequence[str]) -> Json:
    """Return what a run's task begins with."""
    fields = {"name": _name(run.experiment_name), "comment": f"sglog run {run.id}"}
    return {**fields, "type": "training", "tags": list(tags), "system_tags": ["development"]}


def project_name(run: RunInfo) -> str:
    """Return the project's name as the server stores it. A slash makes a subproject."""
    return "/".join(map(_name, filter(str.strip, run.project_name.split("/")))) or _name("")


def _name(text: str) -> str:
    return text.strip().ljust(3, "_")  # the server refuses a shorter one


def _project_id(client: ClientProcess, name: str) -> str:
    query = {"name": f"^{re.escape(name)}$", "only_fields": ["id", "name"], "search_hidden": True}
    found = client.call("request", "projects.get_all", query)["projects"]  # in any case of letters
    project = next((project for project in found if project["name"] == name), None)
    new = {"name": name, "description": ""}
    return str((project or client.call("request", "projects.create", new))["id"])
