"""The ClearML backend: its options, and how it chooses, starts and ends the task."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sglog._util import LoggerError, log, optional, read_option, text_matching, to_list, to_text
from sglog.backends.access import AccessError, importing_client, retry_once_if_refused
from sglog.backends.base import RunInfo
from sglog.backends.clearml.kinds import KIND_TABLE
from sglog.backends.clearml.offline import OfflineTask
from sglog.backends.clearml.sender import HEARTBEAT_SECONDS, LOCKED, NUMBERS, ClearMLSender
from sglog.backends.clearml.task import ClearMLTask, inherited_id
from sglog.backends.client_process import ClientProcess
from sglog.backends.remote_cursor import refuse_stale_folder
from sglog.backends.resuming import ResumingBackend
from sglog.format import Position, layout

_ENDINGS = {"finished": "completed", "failed": "failed", "interrupted": "stopped"}
_task_id = text_matching(r"\w{1,64}", "the id of a ClearML task")
_OFFLINE = ("CLEARML_OFFLINE_MODE", "TRAINS_OFFLINE_MODE")


class ClearMLBackend(ResumingBackend[ClearMLSender]):
    """Mirrors a run to ClearML. The client runs in a helper process, so it patches nothing here.

    `ClearMLLogger` documents the options, and `Backend` the methods.
    """

    name = "clearml"
    native_kinds = frozenset(KIND_TABLE)
    _service, _id_prefix = "ClearML", layout.CLEARML_ID_PREFIX
    task_id: str | None = None
    """The task's id, once the server has answered."""
    _offline_root: Path | None = None
    _web_server: str | None = None

    def __init__(self, *, clearml_id: str | None = None, tags: Sequence[str] | None = None) -> None:
        self._asked_id: str | None = read_option("clearml_id", optional(_task_id), clearml_id)
        self._tags: list[str] = read_option("tags", _tags, tags)
        super().__init__()

    def options(self) -> dict[str, Any]:
        return {"clearml_id": self._asked_id, "tags": self._tags}

    @property
    def deferred(self) -> bool:
        return self._offline_root is not None

    def check(self) -> None:
        env = {k: v for k, v in os.environ.items() if not (self._is_sync and k in _OFFLINE)}
        self._client = ClientProcess(f"{__package__}.internals", env)
        with importing_client("ClearML", "clearml"):
            self._offline_root = self._client.call("offline_folder")
        if not self.deferred:
            self._probe.check(lambda: self._client.call("log_in"), AccessError)

    def _prepare(self) -> bool:
        return bool(self._asked_id or self._stored_ids())

    def _connect(self) -> None:
        with self._mirror_errors():
            retry_once_if_refused(lambda: self._open_task(self._info), AccessError)

    def _open_task(self, run: RunInfo) -> None:
        if self._offline_root:
            task: ClearMLTask = OfflineTask(self._client, run, self._tags, self._offline_root)
        else:
            task = self._find_or_create(run)
            self._store_id(task.id)
            self.task_id, self._web_server = task.id, self._client.call("web_server")
        sender = ClearMLSender(task, run)
        if self._is_sync:
            refuse_stale_folder(sender.service_end, run)
        sender.save_cursors()
        self._sender = sender

    def _find_or_create(self, run: RunInfo) -> ClearMLTask:
        ids = [self._asked_id] if self._asked_id else self._stored_ids()
        for task in (ClearMLTask(self._client, task_id) for task_id in ids):
            if (held := task.read("status")) and held["status"] not in LOCKED:
                return task
            if self._asked_id or (held and self._is_sync):
                problem = "is published, and so read-only" if held else "does not exist"
                raise LoggerError(f"ClearML's task {task.id} {problem}")
        if not (ids or self._is_sync) and (task_id := inherited_id()):
            held = (task := ClearMLTask(self._client, task_id)).read("runtime")
            if held is not None and NUMBERS not in held.get("runtime", {}):  # else another run's
                return task
        task = ClearMLTask.for_run(self._client, run, self._tags)
        if ids:
            message = "sglog: ClearML's task %s is gone or published, so the whole run goes to %s."
            log.warning(message, ids[0], task.id)
        return task

    def upload(self, files: Sequence[Path]) -> None:
        self._open_sender().add_logs(files)
        self.flush()

    def poll_background_sending(self) -> float:
        self.flush()  # which gives the sign of life, when it is due
        return HEARTBEAT_SECONDS

    def delivered(self, handed: Position) -> Position:
        return Position() if self.deferred else handed

    def close(self, status: str) -> None:
        sender = self._open_sender()
        sender.finish()
        sender.save_cursors()
        sender.task.set_status(_ENDINGS[status])

    def download(self, name: str, target: Path) -> bool:
        return not self.deferred and super().download(name, target)

    def web_page(self) -> str | None:
        """Return the task's URL, for a notebook to link to."""
        return self._web_server and f"{self._web_server}/projects/*/experiments/{self.task_id}"

    def abandon(self) -> None:
        self._client.abandon()


def _tags(value: Any) -> list[str]:
    return [to_text(tag) for tag in ([] if value is None else to_list(value))]
