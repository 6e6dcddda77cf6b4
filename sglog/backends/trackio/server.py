"""A self-hosted Trackio server or a Space, reached as Trackio's own client reaches it.

That client is not used: it tells neither a rejected token from an outage nor how far an upload has
got, and it takes some dicts in a config or a table for files to upload.
"""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx2
import huggingface_hub

from sglog._util import describe_error
from sglog.backends.access import AccessError, RefusedError
from sglog.backends.base import BusyError
from sglog.backends.trackio import internals

_PROBE_SECONDS, _REQUEST_SECONDS, _UPLOAD_SECONDS = 5.0, 60.0, 600.0
_SERVER_ADVICE = "Give the URL that `trackio show` prints, or set TRACKIO_WRITE_TOKEN."
_SPACE_ADVICE = (
    "The Space must exist, as after one `trackio.init(project, space_id=...)`, and "
    "`hf auth login` or HF_TOKEN must give a token that can write to it."
)


class ServerStore(internals.TrackioStore):
    """The methods of `TrackioStore` as requests, with one attempt each: the mirror retries.

    They raise AccessError for a rejected token, RefusedError for what the server will never take,
    and ConnectionError for an outage.
    """

    def __init__(self, server_url: str | None, space_id: str | None) -> None:
        """A Hugging Face token goes only to a Space, and a write token only to a server."""
        url = httpx2.URL(server_url or internals.space_url(space_id))
        if space_id:
            token = huggingface_hub.get_token()
            headers = {"Authorization": f"Bearer {token}"}
        else:
            token = url.params.get("write_token") or os.environ.get("TRACKIO_WRITE_TOKEN")
            headers = {"X-Trackio-Write-Token": (token or "").strip()}
        self._advice = _SPACE_ADVICE if space_id else _SERVER_ADVICE
        self._where = url.copy_with(userinfo=b"", query=None)
        if not (token and re.fullmatch(r"\s*[ -~]+\s*", token)):
            raise AccessError(f"there is no usable token for {self._where}. {self._advice}")
        self._client = httpx2.Client(
            base_url=self._where,
            auth=(url.username, url.password) if url.userinfo else None,
            headers=headers,
            timeout=_REQUEST_SECONDS,
            limits=httpx2.Limits(max_keepalive_connections=0),  # the server drops idle ones
        )

    def probe(self) -> None:
        """Try the token, by logging no rows."""
        self._post("bulk_log", json={"logs": [], "hf_token": None}, timeout=_PROBE_SECONDS)

    def dashboard_url(self, project: str, run_id: str) -> str | None:
        query = {"project": internals.project_folder(project), "run_ids": run_id}
        return str(self._where.copy_with(params=query))

    def query(self, project: str, sql: str) -> Any:
        return self._call("query_project", project=project, query=sql)["rows"]

    def log(self, rows: list[dict[str, Any]]) -> None:
        self._call("bulk_log", logs=rows)

    def alert(self, alert: dict[str, Any]) -> None:
        self._call("bulk_alert", alerts=[alert])

    def put_media(self, project: str, run_id: str, name: str, file: Any) -> None:
        place = {"project": project, "run": run_id, "step": None, "relative_path": None}
        self._call("bulk_upload_media", uploads=[{**place, **self._stage(name, file)}])

    def put_blob(self, project: str, digest: str, file: Any) -> None:
        if not self._call("check_artifact_blobs", project=project, digests=[digest])["present"]:
            upload = {"digest": digest, **self._stage(digest, file)}
            arguments = {"project": project, "uploads": [upload], "hf_token": None}
            self._post("bulk_upload_artifact_blob", json=arguments, timeout=_UPLOAD_SECONDS)

    def get_blob(self, project: str, digest: str, target: Path) -> None:
        path = f"artifact_blob/{internals.project_folder(project)}/{digest}"
        with self._request("GET", path) as response, target.open("wb") as file:
            file.writelines(response.iter_bytes(2**20))

    def artifact(self, project: str, name: str) -> Any:
        return self._call("get_artifact_manifest", project=project, name=name, spec=None)

    def commit_artifact(self, **version: Any) -> None:
        self._call("artifact_log", **version)

    def _stage(self, name: str, file: Any) -> dict[str, Any]:
        answer = self._post("upload", files={"files": (name, file)}, timeout=_UPLOAD_SECONDS)
        return {"uploaded_file": {"path": answer["paths"][0], "orig_name": name}}

    def _call(self, name: str, /, **arguments: Any) -> Any:
        """Call a function of the server. A Space takes `hf_token` from the header."""
        return self._post(name, json={**arguments, "hf_token": None})["data"]

    def _post(self, name: str, **options: Any) -> Any:
        with self._request("POST", f"api/{name}", **options) as response:
            response.read()
        if (answer := _json(response)) is None:  # such as the page of a Space that is starting
            raise ConnectionError(f"{self._where} does not answer as Trackio does")
        return answer

    @contextlib.contextmanager
    def _request(self, method: str, path: str, **options: Any) -> Iterator[Any]:
        try:
            with self._client.stream(method, path, **options) as response:
                if not response.is_success:
                    response.read()
                    raise self._error(response.status_code, (_json(response) or {}).get("error"))
                yield response
        except httpx2.HTTPError as error:
            raise ConnectionError(f"{self._where}: {describe_error(error)}") from None

    def _error(self, status: int, reason: object) -> Exception:
        """`reason` is None unless the answer is Trackio's own, and not a gateway's."""
        message = f"{self._where} answers HTTP {status}"
        # Trackio rejects a token with 400 or 500. The Hub hides a private Space behind 404.
        is_about_token = re.match("(?i)(?!Project ').*(write|hf)_token", str(reason))
        if is_about_token or status in (401, 403) or (status == 404 and not reason):
            return AccessError(f"{message}, and does not let this job write. {self._advice}")
        message += f": {reason}" if reason else ""
        if status == 413 or (status in (400, 404) and reason):
            return RefusedError(message)
        return BusyError(message) if status == 429 else ConnectionError(message)


def _json(response: Any) -> dict[str, Any] | None:
    is_json = response.headers.get("content-type", "").startswith("application/json")
    return answer if is_json and isinstance(answer := response.json(), dict) else None
