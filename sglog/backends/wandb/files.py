"""Sends checkpoints and other files as the files of a W&B run, and fetches them back."""

from __future__ import annotations

import base64
import contextlib
import os
import re
import time
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from sglog._util import LoggerError, atomic, describe_error, safe_join
from sglog.backends.wandb import artifacts, internals, media
from sglog.backends.wandb.artifacts import ArtifactUpload, ArtifactUploader
from sglog.backends.wandb.client import WandbClient
from sglog.backends.wandb.server import SLOWEST_BYTES_A_SECOND, RunAddress, WandbServerApi
from sglog.backends.wandb.transport import ServiceDiedError, StatusError
from sglog.checkpoints import folders
from sglog.format import layout

MAX_FILE_BYTES = 5 * 2**30  # a run file goes in one PUT, and S3 takes no more in one
_CLIENTS_OWN = re.compile(r"config\.yaml|output\.log|requirements\.txt|diff.*\.patch|wandb-.*")


def name_in_run(name: str) -> str:
    """Return a file's name in W&B, which differs only if the client has a file of that name."""
    return f"{layout.FILES}/{name}" if _CLIENTS_OWN.fullmatch(name) else name


def _is_held(path: Path, held: Mapping[str, Any] | None) -> bool:
    """Return whether the server's file is this one. Some servers' checksums are not an MD5."""
    if held is None or held["sizeBytes"] != path.stat().st_size:
        return False
    if not str(held["md5"]).endswith("=="):
        return True
    return bool(held["md5"] == base64.b64encode(folders.file_hash(path, "md5")).decode())


def download(
    server: WandbServerApi, address: RunAddress, name: str, target: Path, prefer_artifact: bool
) -> bool:
    """Fetch the later of the run file and the artifact of that name. False if there is neither."""
    file = server.files(address, name_in_run(name)).get(name_in_run(name))
    artifact = server.artifact_metadata(address, artifacts.reference(address, name))
    if artifact is not None and (
        file is None or prefer_artifact or artifact.get("replaces") == file["md5"]
    ):
        artifacts.download(server, address, name, target)
    elif file is not None:
        server.download(file, target)
    return file is not None or artifact is not None


def remove_event_file_links(folder: Path) -> None:
    """Delete the links that earlier versions left, which TensorBoard shows as further runs."""
    for path in (folder / layout.WANDB_CLIENT).glob("*run-*/files/*tfevents*"):
        if path.is_symlink() and (folder / path.name).is_file():
            with contextlib.suppress(OSError):
                path.unlink()


class RunFiles:
    """The files that one client run is to send, and those that it has been handed."""

    def __init__(self, client: WandbClient, uploader: ArtifactUploader, folder: Path) -> None:
        self.failure: str | None = None
        """Why an event file has not arrived."""
        self.max_bytes = MAX_FILE_BYTES
        self._client, self._uploader, self._folder = client, uploader, folder
        self._due: dict[str, bool] = {}  # whether the server may hold each already
        self._due_events: dict[str, bool] = {}
        self._sent: dict[str, int] = {}  # the modification time that each had
        self._held: dict[str, dict[str, Any]] | None = None
        self._held_media: set[str | None] = set()
        self._upload: tuple[float, float] | None = None  # its start, and how long it may take
        self._progress = (0, 0)

    @property
    def is_pending(self) -> bool:
        return bool(self._due)

    @property
    def has_due_events(self) -> bool:
        return bool(self._due_events)

    def add(self, name: str, may_be_held: bool) -> None:
        """Make a file of the run folder due. If `may_be_held`, it goes only if W&B's differs."""
        if not layout.is_event_file(name):
            self._due[name] = may_be_held
        elif self._client.server is not None:
            self._due_events[name] = may_be_held

    def holds_media(self, media_id: str) -> bool:
        """Return whether the server has the file of the media record with this id."""
        self._list_held()
        return media_id in self._held_media

    def _list_held(self) -> dict[str, dict[str, Any]]:
        if self._held is None:
            server = self._client.server
            self._held = server.files(self._client.address) if server else {}
            self._held_media = set(map(media.id_of_file, self._held))
        return self._held

    def _is_wanted(self, name: str, may_be_held: bool) -> bool:
        held = self._list_held().get(name_in_run(name)) if may_be_held else None
        return (path := self._folder / name).is_file() and not _is_held(path, held)

    def flush(self) -> None:
        """Hand the due files to the client, which uploads them in the background."""
        for name, may_be_held in list(self._due.items()):
            with contextlib.suppress(FileNotFoundError):  # rotated out, or removed by retention
                if self._is_wanted(name, may_be_held):
                    self._send(name)
            del self._due[name]

    def _send(self, name: str) -> None:
        path, run = self._folder / name, self._client.run
        status, target = path.stat(), safe_join(Path(run.dir), name_in_run(name))
        if status.st_size > self.max_bytes and (server := self._client.server):
            target.unlink(missing_ok=True)  # else the client would try it when the run ends
            self._sent.pop(name, None)
            earlier = server.files(self._client.address, name_in_run(name)).get(name_in_run(name))
            metadata = {"time": status.st_mtime, "replaces": earlier and earlier["md5"]}
            self._uploader.add(ArtifactUpload(name, metadata))
            return
        try:  # a link is enough: sglog replaces a checkpoint, and never writes into one
            with atomic.staged(target) as temporary:
                os.symlink(path, temporary)
        except OSError:  # Windows, without the right to make links
            atomic.link_or_copy(path, target)
        self._sent[name] = status.st_mtime_ns
        internals.publish_file(run, name_in_run(name))

    def send_events(self) -> None:
        """Upload the due event files, and wait for them.

        The client uploads only from its own folder, where TensorBoard would find them again.
        """
        server = self._client.server
        for name, may_be_held in list(self._due_events.items()):
            try:
                if server is not None and self._is_wanted(name, may_be_held):
                    status = (self._folder / name).stat()
                    self._sent[name] = status.st_mtime_ns
                    self._upload = time.monotonic(), status.st_size / SLOWEST_BYTES_A_SECOND
                    server.upload(self._client.address, name, self._folder / name)
                    self._progress = self._progress[0] + 1, 0
            except FileNotFoundError:
                pass
            except StatusError as error:
                if error.status not in (400, 413):
                    raise
                self.failure = f"{name}: {describe_error(error)}"
            finally:
                self._upload = None
            del self._due_events[name]

    def try_events(self) -> None:
        """Upload the due event files. An outage leaves them due, as silently as the client is."""
        try:
            self.send_events()
        except ServiceDiedError:
            raise
        except (OSError, LoggerError):
            pass

    def progress(self) -> tuple[int, int]:
        """Return how many event files were sent, and the seconds that the next has been going.

        The client does not tell how far such an upload is, so the seconds count only for as long as
        it may well take. A retry does not count again.
        """
        if upload := self._upload:
            seconds = int(min(time.monotonic() - upload[0], upload[1]))
            self._progress = max(self._progress, (self._progress[0], seconds))
        return self._progress

    def missing(self, media_ids: Collection[str]) -> list[str]:
        """Ask the server, and name the files that were handed over and that it lacks."""
        self._held = None
        held = self._list_held()
        for name, sent_ns in list(self._sent.items()):
            path = self._folder / name
            is_unchanged = path.is_file() and path.stat().st_mtime_ns == sent_ns
            if not is_unchanged or _is_held(path, held.get(name_in_run(name))):
                del self._sent[name]
        lacking = set(media_ids) - self._held_media
        root = Path(self._client.run.dir)
        names = (path.relative_to(root).as_posix() for path in root.glob("media/**/*"))
        return [
            *self._sent,
            *(name for name in names if lacking and media.id_of_file(name) in lacking),
        ]

    def send_again(self, media_ids: Collection[str]) -> None:
        """Hand over all the files that the server lacks, after the client has given up on some."""
        for name in self.missing(media_ids):
            if name in self._sent:
                self.add(name, may_be_held=False)
            else:
                internals.publish_file(self._client.run, name)
        self.flush()

    def lower_size_limit(self, names: Collection[str]) -> None:
        """Lower `max_bytes` below the size of these files, which the server has refused for it."""
        for name in self._sent:
            if name_in_run(name) in names:
                with contextlib.suppress(FileNotFoundError):
                    self.max_bytes = min(self.max_bytes, (self._folder / name).stat().st_size - 1)
