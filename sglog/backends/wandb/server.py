"""sglog's own requests to the W&B server. The client's calls can block for minutes.

A request that gets no good answer raises OSError. It is never taken for "nothing there".
"""

from __future__ import annotations

import concurrent.futures
import json
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from sglog._util import LoggerError
from sglog.backends.base import BusyError
from sglog.backends.remote_cursor import parse_cursor
from sglog.backends.wandb import internals
from sglog.backends.wandb.transport import STALL_SECONDS, StatusError
from sglog.format import Position

CURSOR_KEY = "_sglog"
"""The key under which each row says how far in the records it reaches."""

PROBE_SECONDS = 5.0
SLOWEST_BYTES_A_SECOND = 100_000
_QUERY_SECONDS = 30.0
_ROWS_A_PAGE = 5000

_VIEWER = "query Viewer { viewer { id } }"
_RUN = """query RunResumeStatus($entity: String, $project: String, $name: String!) {
  model(name: $project, entityName: $entity) {
    entity { name }
    bucket(name: $name, missingOk: true) { displayName config historyTail summaryMetrics }
  }
}"""
_CREATE_RUN = """mutation UpsertBucket($entity: String, $project: String, $name: String) {
  upsertBucket(input: {entityName: $entity, modelName: $project, name: $name}) { inserted }
}"""
_ROWS = """query SampledHistoryPage(
  $entity: String!, $project: String!, $run: String!, $spec: JSONString!
) {
  project(name: $project, entityName: $entity) {
    run(name: $run) { sampledHistory(specs: [$spec]) }
  }
}"""
_FILES = """query RunFiles(
  $entity: String!, $project: String!, $name: String!, $fileNames: [String], $cursor: String
) {
  project(name: $project, entityName: $entity) {
    run(name: $name) {
      files(names: $fileNames, after: $cursor, first: 500) {
        edges { node { name md5 sizeBytes url } }
        pageInfo { hasNextPage endCursor }
      }
    }
  }
}"""
_FILE_ARGUMENTS = "($entity: String!, $project: String!, $run: String!, $files: [String!]!)"
_FILE_INPUT = "(input: {entityName: $entity, projectName: $project, runName: $run, files: $files})"
_CREATE_FILES = f"""mutation CreateRunFiles{_FILE_ARGUMENTS} {{
  createRunFiles{_FILE_INPUT} {{ uploadHeaders files {{ uploadUrl }} }}
}}"""
_MARK_FILES = f"""mutation MarkRunFilesUploaded{_FILE_ARGUMENTS} {{
  markRunFilesUploaded{_FILE_INPUT} {{ success }}
}}"""
_ALERT = """mutation NotifyScriptableRunAlert(
  $entityName: String!, $projectName: String!, $runName: String!, $title: String!, $text: String!,
  $severity: AlertSeverity = INFO, $waitDuration: Duration
) {
  notifyScriptableRunAlert(input: {
    entityName: $entityName, projectName: $projectName, runName: $runName, title: $title,
    text: $text, severity: $severity, waitDuration: $waitDuration
  }) { success }
}"""
_ARTIFACT = """query ArtifactByName($entity: String!, $project: String!, $name: String!) {
  project(name: $project, entityName: $entity) { artifact(name: $name) { metadata } }
}"""


class RunAddress(NamedTuple):
    """Where a run is in W&B. No entity means the login's default."""

    entity: str | None
    project: str
    id: str

    def variables(self, id_name: str = "name") -> dict[str, Any]:
        """Return the address as the variables of a query, with the id under `id_name`."""
        return {"entity": self.entity, "project": self.project, id_name: self.id}


@dataclass(frozen=True)
class ServerRun:
    """A run as the server shows it, which can be seconds or minutes behind what it was sent."""

    address: RunAddress
    name: str | None
    metric_table: list[Any]
    last_row: dict[str, Any]
    summary: dict[str, Any]
    client_config: dict[str, Any]
    """What the client keeps in the config under `_wandb`."""


class WandbServerApi:
    """The server that the client's settings name, asked with the login that they hold."""

    def __init__(self, settings: Any) -> None:
        self.url: str = settings.base_url
        self.api_key: str | None = settings.api_key
        self._transport = internals.transport(settings)

    def probe(self) -> None:
        """Try the login. Raises LoggerError if it is rejected, and OSError in an outage."""
        try:
            if self._query(_VIEWER, {}, PROBE_SECONDS).get("viewer") is None:
                raise self._rejection()
        except BusyError:
            pass  # it is up, and the client waits out a rate limit by itself

    def run(self, address: RunAddress, timeout: float = _QUERY_SECONDS) -> ServerRun | None:
        """Fetch a run. Returns None if the server has no such run."""
        project = self._query(_RUN, address.variables(), timeout).get("model") or {}
        if not (run := project.get("bucket")):
            return None
        client_config = json.loads(run.get("config") or "{}").get("_wandb", {}).get("value", {})
        tail = json.loads(run.get("historyTail") or "[]")
        return ServerRun(
            address._replace(entity=project["entity"]["name"]),
            run.get("displayName"),
            client_config.get("m") or [],
            json.loads(tail[-1]) if tail else {},
            json.loads(run.get("summaryMetrics") or "{}"),
            client_config,
        )

    def claim(self, address: RunAddress) -> bool:
        """Create an empty run. False if the id is that of a deleted run, which W&B never reuses."""
        try:
            self._query(_CREATE_RUN, address.variables())
        except StatusError as error:
            if error.status >= 500:
                raise
            return error.status not in (409, 410)  # `wandb.init` words other refusals better
        return True

    def last_cursor(self, run: ServerRun | None, sglog_id: str) -> Position:
        """Return how far the rows of that sglog run reach, behind what others have logged since."""
        if run is None or not run.last_row:
            return Position()
        if any(found := parse_cursor(run.last_row.get(CURSOR_KEY), sglog_id)):
            return found
        if run.summary and CURSOR_KEY not in run.summary and CURSOR_KEY not in run.last_row:
            return Position()
        # Not the summary's cursor: that can be ahead of the rows, or another job's.
        for end in range(int(run.last_row.get("_step", 0)) + 1, 0, -_ROWS_A_PAGE):
            steps = {"minStep": max(0, end - _ROWS_A_PAGE), "maxStep": end}
            spec = {"keys": ["_step", CURSOR_KEY], "samples": 2 * _ROWS_A_PAGE, **steps}
            answer = self._query(_ROWS, {**run.address.variables("run"), "spec": json.dumps(spec)})
            rows = answer["project"]["run"]["sampledHistory"][0]
            cursors = (parse_cursor(row.get(CURSOR_KEY), sglog_id) for row in rows)
            if any(found := max(cursors, default=Position())):
                return found
        return Position()

    def files(self, address: RunAddress, *names: str) -> dict[str, dict[str, Any]]:
        """Fetch the `md5`, `sizeBytes` and `url` of the named run files, or of all, by name."""
        found, cursor = {}, None
        while True:
            variables = {**address.variables(), "fileNames": names, "cursor": cursor}
            run = (self._query(_FILES, variables).get("project") or {}).get("run")
            if not (page := (run or {}).get("files")):
                return {}
            nodes = (edge["node"] for edge in page["edges"])
            found.update({node["name"]: node for node in nodes if node["md5"] not in ("0", None)})
            if not page["pageInfo"]["hasNextPage"]:
                return found
            cursor = page["pageInfo"]["endCursor"]

    def artifact_metadata(self, address: RunAddress, name: str) -> dict[str, Any] | None:
        """Fetch the metadata of the project's artifact `collection:alias`, if there is one."""
        try:
            answer = self._query(_ARTIFACT, {**address.variables(), "name": name})
        except ConnectionError as error:
            if "artifact" in (text := str(error).lower()) and "not found" in text:
                return None
            raise
        artifact = (answer.get("project") or {}).get("artifact")
        return artifact and dict(json.loads(artifact["metadata"] or "{}"))

    def alert(self, address: RunAddress, title: str, text: str, level: str) -> None:
        """Raise an alert. Unlike the client, it asks for no minute's silence for this title."""
        run = dict(zip(("entityName", "projectName", "runName"), address, strict=True))
        alert = {"title": title, "text": text, "severity": level, "waitDuration": 1}
        self._query(_ALERT, run | alert, 2 * PROBE_SECONDS)

    def upload(self, address: RunAddress, name: str, path: Path) -> None:
        """Send a run file from outside the client's folder, and wait for it."""
        variables = {**address.variables("run"), "files": [name]}
        created = self._query(_CREATE_FILES, variables)["createRunFiles"]
        if not created["files"]:
            raise ConnectionError(f"W&B has no run {address.id}")
        url = created["files"][0]["uploadUrl"]
        headers = dict(header.split(":", 1) for header in created["uploadHeaders"])
        timeout = STALL_SECONDS + path.stat().st_size / SLOWEST_BYTES_A_SECOND
        self._transport.upload(self.url + url if url[0] == "/" else url, headers, path, timeout)
        if self._transport.needs_upload_notice():
            self._query(_MARK_FILES, variables)

    def download(self, file: dict[str, Any], target: Path) -> None:
        """Fetch one of `files()`, for as long as it keeps growing."""
        done: concurrent.futures.Future[None] = concurrent.futures.Future()

        def fetch() -> None:
            try:
                done.set_result(self._transport.download(file["url"], target))
            except Exception as error:
                done.set_exception(error)

        threading.Thread(target=fetch, name="sglog-wandb-download", daemon=True).start()
        size = 0
        while not concurrent.futures.wait([done], STALL_SECONDS).done:
            before, size = size, target.stat().st_size if target.exists() else 0
            if size == before:
                raise TimeoutError(f"the download of {file['name']} has stalled")
        done.result()

    def _query(
        self, text: str, variables: dict[str, Any], timeout: float = _QUERY_SECONDS
    ) -> dict[str, Any]:
        deadline = time.monotonic() + timeout - PROBE_SECONDS
        while True:
            try:
                answer = self._transport.query(text, variables, timeout)
            except StatusError as error:
                if error.status == 401:
                    raise self._rejection() from error
                if error.status != 429:
                    raise
                if time.monotonic() >= deadline:
                    raise BusyError("W&B is limiting the rate of requests") from error
                time.sleep(1)
            else:
                if not isinstance(answer, dict):
                    raise ConnectionError(f"{self.url} answered {str(answer)[:200]}")
                return answer

    def _rejection(self) -> LoggerError:
        if self.api_key is None:
            return LoggerError(
                f"W&B at {self.url} rejected the identity token. Check WANDB_IDENTITY_TOKEN_FILE."
            )
        return LoggerError(
            f"W&B at {self.url} rejected the API key. Check WANDB_API_KEY, or run: wandb login"
        )
