"""Questions to the W&B server. The client has no way to ask them without blocking for minutes."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import requests

from sglog.errors import LoggerError

_PROBE_SECONDS = 5
_QUERY_SECONDS = 30

_VIEWER = "query Viewer { viewer { id } }"
_TAIL = """query RunResumeStatus($entity: String, $project: String, $name: String!) {
  model(name: $project, entityName: $entity) {
    bucket(name: $name, missingOk: true) { historyTail summaryMetrics }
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


class Server:
    def __init__(self, settings: Any, api_key: str) -> None:
        self.url: str = settings.base_url
        self.api_key = api_key
        proxies = {"http": settings.http_proxy, "https": settings.https_proxy}
        self._request: dict[str, Any] = {
            "auth": ("api", api_key),
            "headers": settings.x_extra_http_headers,
            "proxies": {scheme: proxy for scheme, proxy in proxies.items() if proxy},
            "verify": not settings.insecure_disable_ssl,
        }

    def probe(self) -> None:
        """Raises LoggerError if the key is rejected, and OSError if there is no good answer."""
        if self._query(_VIEWER, {}, _PROBE_SECONDS).get("viewer") is None:
            raise self._rejection()

    def latest(self, address: dict[str, Any], key: str) -> Any:
        """The last value of `key` in the run's history, as the server has it."""
        bucket = (self._query(_TAIL, address).get("model") or {}).get("bucket") or {}
        tail = json.loads(bucket.get("historyTail") or "[]")[-1:]
        # The summary can be ahead of the history, so it counts only behind a row of the user's.
        rows = [*tail, bucket.get("summaryMetrics")] if tail else []
        values = (json.loads(row).get(key) for row in rows if row)
        return next(filter(None, values), None)

    def files(self, run: Any, *names: str) -> dict[str, dict[str, Any]]:
        """The `md5`, `sizeBytes` and `url` of the named files of a run, or of all, by name."""
        found, cursor = {}, None
        while True:
            answer = self._query(_FILES, {**address_of(run), "fileNames": names, "cursor": cursor})
            if not (page := ((answer.get("project") or {}).get("run") or {}).get("files")):
                return {}
            nodes = (edge["node"] for edge in page["edges"])
            found.update({node["name"]: node for node in nodes if node["md5"] not in ("0", None)})
            if not page["pageInfo"]["hasNextPage"]:
                return found
            cursor = page["pageInfo"]["endCursor"]

    def download(self, url: str, target: Path) -> None:
        request = self._request if url.startswith(f"{self.url}/") else {"auth": None}
        with requests.get(url, stream=True, timeout=_QUERY_SECONDS, **request) as response:
            response.raise_for_status()
            with target.open("wb") as file:
                file.writelines(response.iter_content(2**20))

    def _query(
        self, query: str, variables: dict[str, Any], timeout: float = _QUERY_SECONDS
    ) -> dict[str, Any]:
        body = {"query": query, "variables": variables}
        response = requests.post(f"{self.url}/graphql", json=body, timeout=timeout, **self._request)
        if response.status_code == 401:
            raise self._rejection()
        response.raise_for_status()
        answer = response.json()
        if answer.get("errors") or not isinstance(answer.get("data"), dict):
            raise ConnectionError(f"{self.url} answered {str(answer.get('errors'))[:200]}")
        return dict(answer["data"])

    def _rejection(self) -> LoggerError:
        return LoggerError(
            f"W&B at {self.url} rejected the API key. Check WANDB_API_KEY, or run: wandb login"
        )


def address_of(run: Any) -> dict[str, str]:
    return {"entity": run.entity, "project": run.project, "name": run.id}
