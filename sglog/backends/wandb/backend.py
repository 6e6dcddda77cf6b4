"""The W&B backend: its options, and the methods that the mirror calls.

A record goes from here through `WandbConnection`, which restarts a failed client, to `WandbSender`,
which routes it by `KIND_TABLE`. `WandbClient` holds the run of the wandb client.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sglog._util import LoggerError, optional, read_option, to_bool, to_text
from sglog.backends.access import AccessProbe
from sglog.backends.base import Backend, IncompleteRunError, RunInfo
from sglog.backends.wandb import arguments
from sglog.backends.wandb.kinds import KIND_TABLE
from sglog.format import Position, Record

if TYPE_CHECKING:
    from sglog.backends.wandb.client import WandbClient
    from sglog.backends.wandb.connection import WandbConnection


class WandbBackend(Backend):
    """Mirrors a run to W&B. It imports wandb only in `check`, so other ranks never do.

    `WandbLogger` documents the options, and `Backend` the methods.
    """

    name = "wandb"
    native_kinds = frozenset(KIND_TABLE)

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
        self.keeps_checkpoint_versions = read_option(
            "save_checkpoint_as_artifact", to_bool, save_checkpoint_as_artifact
        )
        self._api_server = read_option("api_server", optional(arguments.server_url), api_server)
        self._save_code = read_option("save_code", to_bool, save_code)
        named = {
            "entity": read_option("entity", optional(to_text), entity),
            "id": read_option("wandb_id", optional(to_text), wandb_id)
            or wandb_init_kwargs.get("id"),
        }
        self._arguments = arguments.checked({**wandb_init_kwargs, **named})
        self._start_unconnected()

    def _start_unconnected(self) -> None:
        self._is_sync = False
        self._probe = AccessProbe()
        self._client: WandbClient | None = None
        self._connection: WandbConnection | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Return the options as builtins without secrets: pickles end up in shared checkpoints."""
        # The keys are stored in users' pickles, so they stay even if an attribute is renamed.
        return {
            "keeps_checkpoint_versions": self.keeps_checkpoint_versions,
            "_api_server": arguments.public_url(self._api_server),
            "_save_code": self._save_code,
            "_arguments": arguments.for_pickle(self._arguments),
        }

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        """Restore the options. The further keys of older pickles are not needed."""
        self.keeps_checkpoint_versions = state["keeps_checkpoint_versions"]
        self._api_server, self._save_code = state["_api_server"], state["_save_code"]
        self._arguments = dict(state["_arguments"])
        self._start_unconnected()

    @property
    def run(self) -> Any:
        """The client's run, or the disabled one that stands in for it during an outage."""
        return self._client and self._client.visible_run

    def web_page(self) -> str | None:
        """Return the run's page, unless it is offline or has yet to open."""
        return self._client.url if self._client else None

    @property
    def deferred(self) -> bool:
        """Whether the run is offline, or only a later launch or sync can confirm it.

        The latter is so for a run that the user will finish, and for rows that W&B has taken but
        does not show yet.
        """
        client, connection = self._client, self._connection
        if client is None or self._is_never_enabled:
            return False
        if not client.is_online or (client.is_users and client.run is not None):
            return True
        return connection is not None and connection.is_accepted and not self._is_sync

    @property
    def _is_never_enabled(self) -> bool:
        """Whether W&B is disabled now and was in all earlier launches, so nothing is pending."""
        earlier = self._connection.info.earlier_options if self._connection else {}
        is_disabled = self._client is not None and self._client.mode == "disabled"
        return is_disabled and earlier.get("mode", "disabled") == "disabled"

    def options(self) -> dict[str, Any]:
        options = arguments.recorded(self._arguments)
        if self._connection and self._connection.address:
            options.update(self._connection.address._asdict())
        if self._client and (self._client.mode != "disabled" or self._is_never_enabled):
            options["mode"] = self._client.mode
        options["save_checkpoint_as_artifact"] = self.keeps_checkpoint_versions
        return {**options, "api_server": arguments.public_url(self._api_server)}

    def insist(self) -> None:
        self._is_sync = self._arguments.get("mode") != "disabled"

    def check(self) -> None:
        from sglog.backends.wandb.client import WandbClient

        self._client = client = WandbClient(self._arguments, self._api_server, self._is_sync)
        self._connection = None
        if client.lacks_login and self._is_sync:
            raise LoggerError("there is no W&B API key. Set WANDB_API_KEY, or run: wandb login")
        if client.server is not None and client.joined is None:
            self._probe.check(client.server.probe, LoggerError)

    def open(self, run: RunInfo) -> Position:
        return self._connect(run).open(self._probe.take_outage())

    def _stand_by(self, run: RunInfo) -> None:
        assert self._client is not None, "check() comes first"
        self._connect(run)
        self._client.hold_place()

    def _connect(self, run: RunInfo) -> WandbConnection:
        from sglog.backends.wandb.connection import WandbConnection

        assert self._client is not None, "check() comes first"
        if self._connection is not None and self._connection.info is not run:  # after a follower
            self._connection.stop()
            self._connection = None
            self._client.drop_run()
        if self._connection is None:
            self._connection = WandbConnection(
                self._client,
                run,
                arguments.recorded(self._arguments),
                as_artifacts=self.keeps_checkpoint_versions,
                save_code=self._save_code,
                is_sync=self._is_sync,
            )
        self.deletes_checkpoint_versions = self._client.mode != "disabled"
        return self._connection

    @property
    def _opened(self) -> WandbConnection:
        assert self._connection is not None, "open() comes first"
        return self._connection

    def write(self, record: Record) -> None:
        self._opened.write(record)

    def flush(self) -> None:
        self._opened.flush()

    def upload(self, files: Sequence[Path]) -> None:
        self._opened.send_logs(files)

    def close(self, status: str) -> None:
        self._opened.close(status)
        if self._opened.shortfall:
            raise IncompleteRunError(self._opened.shortfall)

    def delivered(self, handed: Position) -> Position:
        """Count nothing until the server has confirmed the run: the client keeps rows in memory."""
        is_confirmed = self._connection is not None and self._connection.is_confirmed
        return handed if is_confirmed and not self.deferred else Position()

    def download(self, name: str, target: Path) -> bool:
        return self._opened.download(name, target)

    def progress(self) -> object:
        return self._connection and self._connection.progress()

    def abandon(self) -> None:
        if self._connection:
            self._connection.stop()
        if self._client:
            self._client.abandon()

    def poll_background_sending(self) -> float | None:
        return self._opened.poll()

    def state_for_next_launch(self) -> dict[str, Any]:
        return self._connection.state() if self._connection else {}
