"""The Trackio backend: its options, and how it chooses the store and the run."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING, Any

from sglog._util import optional, read_option, to_text
from sglog.backends import urls
from sglog.backends.access import AccessError, importing_client
from sglog.backends.remote_cursor import refuse_stale_folder
from sglog.backends.resuming import ResumingBackend
from sglog.backends.trackio.kinds import KIND_TABLE
from sglog.format import layout

if TYPE_CHECKING:
    from sglog.backends.trackio.sender import TrackioSender  # noqa: F401


class TrackioBackend(ResumingBackend["TrackioSender"]):
    """Mirrors a run to Trackio. It imports trackio only in `check`, so other ranks never do.

    It never calls `trackio.init`, which would end the user's own run, print, and start threads.
    `TrackioLogger` documents the options, and `Backend` the methods.
    """

    name = "trackio"
    native_kinds = frozenset(KIND_TABLE)
    _service, _id_prefix = "Trackio", layout.TRACKIO_ID_PREFIX
    _web_page: str | None = None

    def __init__(
        self,
        *,
        server_url: str | None = None,
        space_id: str | None = None,
        group: str | None = None,
    ) -> None:
        self._url: str | None = read_option("server_url", optional(_server_url), server_url)
        self._space: str | None = read_option("space_id", optional(_space_id), space_id)
        self._group: str | None = read_option("group", optional(to_text), group)
        if self._url and self._space:
            raise ValueError("give either server_url or space_id, not both")
        super().__init__()

    def options(self) -> dict[str, Any]:
        url = self._url and _without_secrets(self._url)
        return {"server_url": url, "space_id": self._space, "group": self._group}

    def check(self) -> None:
        with importing_client("Trackio", "trackio"):
            from sglog.backends.trackio.internals import TrackioStore
            from sglog.backends.trackio.server import ServerStore
        default = os.environ.get("TRACKIO_SERVER_URL", "")
        if not (self._url or self._space) and (space := os.environ.get("TRACKIO_SPACE_ID")):
            self._space = read_option("TRACKIO_SPACE_ID", _space_id, space)
        elif default and not self._space and self._url in (None, _without_secrets(default)):
            self._url = read_option("TRACKIO_SERVER_URL", _server_url, default)
        self._store = TrackioStore()
        if self._url or self._space:
            self._store = server = ServerStore(self._url, self._space)
            self._probe.check(server.probe, AccessError)

    def _prepare(self) -> bool:
        own_id = self._info.id  # a user's own id file comes first
        self._run_id = min(set(self._stored_ids()) - {own_id}, default=own_id)
        self._store_id(self._run_id)
        return self._run_id != own_id

    def _connect(self) -> None:
        from sglog.backends.trackio.internals import allowed_project_name
        from sglog.backends.trackio.sender import TrackioSender

        run, project = self._info, allowed_project_name(self._info.project_name)
        sender = TrackioSender(self._store, run, project, self._run_id)
        if self._sender and self._sender.run is run:  # after StartOver, with part of this launch
            sender.numbers_sent_until = sender.service_end
        elif self._is_sync:
            refuse_stale_folder(sender.service_end, run)
        sender.start(self._group)
        self._sender, self._web_page = sender, self._store.dashboard_url(project, self._run_id)

    def web_page(self) -> str | None:
        """Return the run's page, once a server or a Space has answered."""
        return self._web_page

    def close(self, status: str) -> None:
        self._open_sender().finish()
        self._open_sender().set_status(status)


def _without_secrets(url: str) -> str:
    return urls.public(url).rstrip("/")


def _server_url(value: Any) -> str:
    if not re.fullmatch(r"https?://[^/\s?#]+[^\s#]*", url := to_text(value)):
        shown = urls.public(url).rpartition("@")[2]
        raise ValueError(f"expected a URL such as http://localhost:7860, got {shown!r}")
    return url


def _space_id(value: Any) -> str:
    if not re.fullmatch(r"[\w.-]+/[\w.-]+", space := to_text(value), re.ASCII):
        shown = urls.public(space)
        raise ValueError(f"expected a Space with its owner, such as 'lab/runs', got {shown!r}")
    return space
