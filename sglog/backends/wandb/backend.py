"""The W&B mirror: which run it is, and that run's life."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sglog.backends.base import Backend, RunInfo
from sglog.backends.id_file import read_ids, write_id
from sglog.backends.marks import marked_position
from sglog.backends.wandb import arguments
from sglog.errors import LoggerError
from sglog.options import flag, optional, read, text
from sglog.records import Position, Record
from sglog.run import layout
from sglog.trouble import log, sync_command

if TYPE_CHECKING:
    from sglog.backends.wandb.client import Client, UploadWatcher
    from sglog.backends.wandb.feed import Feed

_EXIT_CODES = {"finished": 0, "failed": 1, "interrupted": 255}  # wandb itself uses 255 for Ctrl-C


class WandbBackend(Backend):
    name = "wandb"

    def __init__(
        self,
        *,
        entity: str | None = None,
        api_server: str | None = None,
        wandb_id: str | None = None,
        save_code: bool = False,
        save_checkpoint_as_artifact: bool = False,
        **wandb_init_kwargs: Any,
    ) -> None:
        self.keeps_checkpoint_versions = read(
            "save_checkpoint_as_artifact", flag, save_checkpoint_as_artifact
        )
        self._api_server = read("api_server", optional(arguments.server_url), api_server)
        self._save_code = read("save_code", flag, save_code)
        named = {
            "entity": read("entity", optional(text), entity),
            "id": read("wandb_id", optional(text), wandb_id) or wandb_init_kwargs.get("id"),
        }
        self._arguments = arguments.checked({**wandb_init_kwargs, **named})
        self._insist = self._is_new = self._is_delivered = self._has_been_enabled = False
        self._client: Client | None = None
        self._watcher: UploadWatcher | None = None
        self._outage: OSError | None = None
        self._finish_error: Exception | None = None
        self._address: dict[str, Any] = {}

    @property
    def run(self) -> Any:
        return self._client and self._client.visible_run

    @property
    def deferred(self) -> bool:
        """A joined run is the user's to finish, so what it holds is settled later too."""
        client = self._client
        if client is None or (client.mode == "disabled" and not self._has_been_enabled):
            return False
        return not client.is_online or client.run is client.joined is not None

    def options(self) -> dict[str, Any]:
        options = {**arguments.recorded(self._arguments), **self._address}
        if self._client and not (self._client.mode == "disabled" and self._has_been_enabled):
            options["mode"] = self._client.mode
        options["save_checkpoint_as_artifact"] = self.keeps_checkpoint_versions
        return {**options, "api_server": self._api_server}

    def insist(self) -> None:
        self._insist = self._arguments.get("mode") != "disabled"

    def check(self) -> None:
        from sglog.backends.wandb.client import Client

        self._client = client = Client(self._arguments, self._api_server, self._insist)
        if client.lacks_key and self._insist:
            raise LoggerError("there is no W&B API key. Set WANDB_API_KEY, or run: wandb login")
        if client.server and client.joined is None:
            try:
                client.server.probe()
            except OSError as error:
                self._outage = error

    def open(self, run: RunInfo) -> None:
        from sglog.backends.wandb.client import UploadWatcher
        from sglog.backends.wandb.feed import Feed

        client, self._info = self._checked_client(), run
        self._has_been_enabled = run.earlier_options.get("mode", "disabled") != "disabled"
        if client.run is None:
            self._start(client)
            self._watcher = UploadWatcher(client)
            if client.lacks_key:
                log.warning(
                    "sglog: there is no W&B API key, so the run is kept offline. To send it "
                    "later, run `wandb login` and then: %s",
                    sync_command(run.folder),
                )
        self._feed: Feed = Feed(client, run, self.keeps_checkpoint_versions)
        self._numbers_held_until = min(self._feed.settle(), run.launch_start)

    def _checked_client(self) -> Client:
        assert self._client is not None, "check() comes first"
        return self._client

    def _start(self, client: Client) -> None:
        from sglog.backends.wandb import internals

        if client.run is None and client.joined is not None:
            client.join()
        else:
            address = self._address or self._choose_address(client)
            self._write_id_file(address["id"])
            self._is_new = address["id"] == self._info.id and self._info.launch_start == Position()
            self._require_server_and_disk(client)
            if self._insist:
                self._require_latest(client, address)
            is_resumable = client.is_online or self._info.launch_start != Position()
            client.start(
                name=self._info.experiment_name,
                dir=str(self._info.folder),
                save_code=self._save_code,
                resume="allow" if is_resumable else None,
                **address,
            )
        run = client.run
        if not run.disabled:
            self._address = {"entity": run.entity or None, "project": run.project, "id": run.id}
            self._write_id_file(run.id)  # a sweep overrides the id that was asked for
            internals.before_finish(run, self._info.catch_up)  # for a user's own wandb.finish()
            if self._save_code:
                client.save_code(self._info.folder)

    def _require_server_and_disk(self, client: Client) -> None:
        """`wandb.init` blocks in an outage, and on a full disk fails but keeps the id in use."""
        outage, self._outage = self._outage, None
        try:
            if outage is not None:
                raise outage
            if client.server:
                client.server.probe()
            with tempfile.TemporaryFile(dir=self._info.folder, buffering=0) as file:
                file.write(bytes(2**16))
        except OSError:
            client.hold_place()
            raise

    def _require_latest(self, client: Client, address: dict[str, Any]) -> None:
        """A sync from a folder that was left behind would disturb the launch that went on."""
        from sglog.backends.wandb import history

        asked = {key: self._arguments.get(key, address.get(key)) for key in ("entity", "project")}
        asked["name"] = address["id"]
        marker = client.server and client.server.latest(asked, history.MARKER)
        if marked_position(marker, self._info.id) > self._info.launch_start:
            raise LoggerError("the run has been continued from another folder, so it is left alone")

    def _choose_address(self, client: Client) -> dict[str, Any]:
        earlier = self._info.earlier_options
        ids = read_ids(self._info.folder, layout.WANDB_ID_PREFIX)
        stored = earlier.get("id") if earlier.get("id") in ids else next(iter(ids), None)
        run_id = (
            self._arguments.get("id") or stored or client.id_from_environment() or self._info.id
        )
        if run_id == earlier.get("id") and earlier.get("project"):  # it may have been joined
            return {"id": run_id, "project": earlier["project"], "entity": earlier.get("entity")}
        return {"id": run_id, "project": arguments.project(self._info.project_name)}

    def _write_id_file(self, run_id: str) -> None:
        write_id(self._info.folder, layout.WANDB_ID_PREFIX, run_id)

    def _reopen_if_finished(self) -> None:
        client = self._checked_client()
        if client.is_finished:
            if "WANDB_SWEEP_ID" in os.environ:  # there a new run would be the next trial's
                raise LoggerError("the sweep's run was finished while the logger was open")
            self._start(client)

    def write(self, record: Record) -> None:
        if self._is_enabled:
            self._reopen_if_finished()
            self._feed.write(record)

    def flush(self) -> None:
        if self._is_enabled and self._feed.is_pending:
            self._reopen_if_finished()
            self._feed.flush()
            self._write_id_file(self._address["id"])  # in case the folder was deleted

    def upload(self, files: Sequence[Path]) -> None:
        if self._is_enabled:
            self._reopen_if_finished()
            self._feed.send_files(files)

    @property
    def _is_enabled(self) -> bool:
        return bool(self._address)

    def close(self, status: str) -> None:
        client = self._checked_client()
        if self._finish_error is not None:  # a second finish() does nothing, and says nothing
            raise self._finish_error
        self.flush()
        can_confirm = self._is_enabled and not self.deferred
        arrived = not can_confirm or self._feed.artifacts_arrived()
        try:
            client.finish(_EXIT_CODES[status])
        except Exception as error:
            self._finish_error = error
            raise
        arrived = arrived and (not can_confirm or self._feed.rows_and_files_arrived())
        self._is_delivered = arrived and not self.deferred
        if self._watcher:
            self._watcher.stop()

    def delivered(self, handed: Position) -> Position:
        return handed if self._is_delivered else Position()

    def download(self, name: str, target: Path) -> bool:
        from sglog.backends.wandb import files

        client = self._checked_client()
        if client.server is None or (client.run is None and self._is_new):
            return False
        if client.run is None:
            raise ConnectionError(f"{client.server.url} cannot be reached")
        as_artifacts = self.keeps_checkpoint_versions
        return files.download(client.server, client.run, name, target, as_artifacts)

    def progress(self) -> object:
        return self._watcher and self._watcher.progress()

    def abandon(self) -> None:
        if self._watcher:
            self._watcher.stop()
        if self._client:
            self._client.abandon()
