"""Lists, uploads and downloads an MLflow run's artifacts, wherever MLflow keeps them."""

from __future__ import annotations

import contextlib
import io
import os
import posixpath
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import requests
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.store.artifact.s3_artifact_repo import S3ArtifactRepository
from mlflow.utils.uri import add_databricks_profile_info_to_artifact_uri

from sglog._util import LoggerError, atomic
from sglog.backends.mlflow import address, internals, server
from sglog.format import layout
from sglog.storage import FrozenFile

_PROXY = "/mlflow-artifacts/artifacts"
_SLOWEST_BYTES_A_SECOND = 2**20  # at which a server passes an upload on, before it answers


def open_artifacts(artifact_uri: str, tracking_uri: str, folder: Path) -> Artifacts:
    """Return the artifacts at a run's `artifact_uri`. `folder` is the run folder, for staging."""
    uri = add_databricks_profile_info_to_artifact_uri(artifact_uri, tracking_uri)
    repository = get_artifact_repository(uri, tracking_uri=tracking_uri)
    url, proxy, _ = repository.artifact_uri.partition(_PROXY)
    if proxy and address.is_web(url) and not _wants_presigned(url):
        return ProxiedArtifacts(repository, folder)
    is_s3 = type(repository) is S3ArtifactRepository
    return (S3Artifacts if is_s3 else Artifacts)(repository, folder)


def _wants_presigned(url: str) -> bool:
    """Ask whether the server has files sent straight to its bucket. Older ones do not say."""
    with contextlib.suppress(LoggerError, ValueError):
        info = server.send(url, "GET", "/api/3.0/mlflow/server-info").json()
        return bool(info.get("artifacts_presigned_only"))
    return False


class Artifacts:
    """A run's artifacts in a folder or a bucket, reached through MLflow's repository for it."""

    def __init__(self, repository: Any, folder: Path) -> None:
        self.progress = (0, 0)
        """Files sent, and the most bytes of the next that any attempt got through."""
        self._repository, self._folder = repository, folder

    def sizes(self, parent: str) -> dict[str, int]:
        """Return the size of each file directly in the artifact folder `parent`, by its path."""
        listed = self._repository.list_artifacts(parent or None)
        return {item.path: item.file_size for item in listed if not item.is_dir}

    def put(self, name: str, source: Path | bytes) -> None:
        """Upload a file, or bytes, as the artifact at the path `name`."""
        self._put(name, source)
        self.progress = (self.progress[0] + 1, 0)

    def _put(self, name: str, source: Path | bytes) -> None:
        parent, base = posixpath.split(name)
        with self._staging() as staging:  # a repository takes the name from the file
            if isinstance(source, bytes):
                (staging / base).write_bytes(source)
            else:
                atomic.link_or_copy(source, staging / base)
            self._log(staging / base, parent)

    def _log(self, path: Path, parent: str) -> None:
        self._repository.log_artifact(str(path), parent or None)

    def _reached(self, offset: int) -> None:
        self.progress = max(self.progress, (self.progress[0], offset))

    def get(self, name: str, target: Path) -> None:
        """Download the artifact at the path `name` to the file `target`."""
        with self._staging() as staging:
            fetched = Path(self._repository.download_artifacts(name, str(staging)))
            atomic.set_mtime(fetched, time.time_ns())  # as any download, not the stored copy's
            os.replace(fetched, target)

    @contextlib.contextmanager
    def _staging(self) -> Iterator[Path]:
        """Make a temporary folder within the run folder, so that files are linked, not copied."""
        private = self._folder / layout.PRIVATE
        with tempfile.TemporaryDirectory(prefix=atomic.TEMPORARY_PREFIX, dir=private) as path:
            yield Path(path)


class S3Artifacts(Artifacts):
    """A run's artifacts in S3, uploaded on the calling thread.

    MLflow's own upload starts threads, which Python refuses once the process has begun to exit.
    """

    def _log(self, path: Path, parent: str) -> None:
        from boto3.s3.transfer import TransferConfig

        repository, sent = self._repository, 0

        def on_bytes(count: int) -> None:
            nonlocal sent
            sent += count
            self._reached(sent)

        bucket, prefix = repository.parse_s3_compliant_uri(repository.artifact_uri)
        key = posixpath.join(prefix, parent, path.name)
        config = TransferConfig(use_threads=False)
        internals.upload_to_s3(repository, path, bucket, key, Config=config, Callback=on_bytes)


class ProxiedArtifacts(Artifacts):
    """A run's artifacts behind the tracking server, which is MLflow's default.

    Each call makes one attempt, and an upload shows its progress.
    """

    def __init__(self, repository: Any, folder: Path) -> None:
        super().__init__(repository, folder)
        self._url, _, self._root = repository.artifact_uri.partition(_PROXY)

    def sizes(self, parent: str) -> dict[str, int]:
        query = {"path": f"{self._root}/{parent}".strip("/")}
        listed = _checked(server.send(self._url, "GET", _PROXY, params=query)).json()
        files = (item for item in listed.get("files", ()) if not item.get("is_dir"))
        return {posixpath.join(parent, f["path"]): int(f.get("file_size", 0)) for f in files}

    def _put(self, name: str, source: Path | bytes) -> None:
        body = (
            io.BytesIO(source)
            if isinstance(source, bytes)
            else FrozenFile(source, layout.grows(source.name), self._reached)
        )
        with body:
            timeout = server.TIMEOUT_SECONDS + body.seek(0, os.SEEK_END) / _SLOWEST_BYTES_A_SECOND
            body.seek(0)
            response = server.send(self._url, "PUT", self._path(name), timeout, data=body)
        server.raise_if_refused(response)
        _checked(response)

    def get(self, name: str, target: Path) -> None:
        response = server.send(self._url, "GET", self._path(name), stream=True)
        with response, target.open("wb") as file:
            file.writelines(_checked(response).iter_content(2**20))

    def _path(self, name: str) -> str:
        return f"{_PROXY}{self._root}/{quote(name)}"


def _checked(response: requests.Response) -> requests.Response:
    if not response.ok:
        answer = server.describe_response(response)
        raise ConnectionError(f"MLflow's artifact store answered {answer}")
    return response
