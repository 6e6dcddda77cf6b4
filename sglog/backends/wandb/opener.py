"""Starts or joins the right W&B run, and finds out how much of the history it holds."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from sglog._util import LoggerError
from sglog.backends.base import BusyError, RunInfo, StartOver
from sglog.backends.id_file import write_id
from sglog.backends.remote_cursor import refuse_stale_folder
from sglog.backends.wandb import identity, internals
from sglog.backends.wandb.client import WandbClient, allows_chmod, finish_abandoned
from sglog.backends.wandb.ingestion import Ingestion
from sglog.backends.wandb.server import PROBE_SECONDS, RunAddress, ServerRun, WandbServerApi
from sglog.format import Position, layout

_STILL_INGESTING = "W&B does not yet show all the rows that it was sent"


class RunOpener:
    """Opens each client run of one launch or sync, and keeps what the next one must know."""

    def __init__(
        self, client: WandbClient, info: RunInfo, given: Mapping[str, Any], is_sync: bool
    ) -> None:
        """`given` holds the arguments that name the run."""
        state = info.saved_state
        self.address: RunAddress | None = None
        """Where the run is in W&B, once it has been open."""
        self.ingestion = Ingestion.restored(state.get("ingestion"))
        self.scratch: tempfile.TemporaryDirectory[str] | None = None
        """The client's folder, where it cannot be in the run folder."""
        self.writes_from_start = False
        """Whether the mirror will write every record, and not only the undelivered ones."""
        self._client, self._info, self._given, self._is_sync = client, info, given, is_sync
        self._labels = identity.labels(client, info, given)
        if isinstance(state.get("labels"), dict) and client.joined is None:
            if not is_sync:
                identity.warn_of_unused_names(info, self._labels, state["labels"])
            self._labels.update(state["labels"])
        try:
            self._rewound_at = msgspec.convert(state.get("rewound_at"), Position)
        except msgspec.ValidationError:  # none was saved, or it is damaged
            self._rewound_at = Position()
        self._was_online = bool(
            state.get("was_online", info.earlier_options.get("mode") == "online")
        )
        self._shown_at_start: Position | None = None

    def state(self) -> dict[str, Any]:
        """Return what the opener of the next launch or sync must know, as JSON."""
        return {
            "labels": self._labels,
            "ingestion": self.ingestion.saved(),
            "rewound_at": list(self._rewound_at),
            "was_online": self._was_online,
        }

    def wanted_address(self) -> RunAddress:
        """Return the address of the run that is open, or of the one that is to be opened."""
        choose = identity.choose_address
        return self.address or choose(self._client, self._info, self._given, self._labels)

    def may_exist(self) -> bool:
        """Return whether W&B can have the run: not if its id is new, or was only used offline."""
        return self._was_online or self.wanted_address().id != self._info.id

    def write_id_file(self, address: RunAddress) -> None:
        write_id(self._info.folder, layout.WANDB_ID_PREFIX, address.id)

    def start(self, written: Position, save_code: bool, outage: OSError | None) -> list[Any]:
        """Give the client a run. Returns the metric definitions that this run had.

        Records up to `written` have gone to earlier client runs.
        """
        client = self._client
        self._shown_at_start = None
        if client.joined is not None:
            earlier_metrics = self._join()
        else:
            try:
                earlier_metrics = self._start_own(written, save_code, outage)
            except (OSError, LoggerError):
                client.hold_place()
                raise
        if not client.run.disabled:
            self.address = client.address
            self._was_online |= client.is_online
            self.write_id_file(self.address)
        return earlier_metrics

    def _join(self) -> list[Any]:
        run, server = self._client.joined, self._client.server
        table = internals.metric_table(run) if server else []
        if table is None and server:
            with contextlib.suppress(OSError):  # the run is open, and its rows matter more
                remote = server.run(RunAddress(run.entity, run.project, run.id), PROBE_SECONDS)
                table = remote.metric_table if remote else None
        self._client.join()
        return table or []

    def _start_own(self, written: Position, save_code: bool, outage: OSError | None) -> list[Any]:
        client, info, address = self._client, self._info, self.wanted_address()
        self.write_id_file(address)
        # `wandb.init` blocks in an outage, and on a full disk it fails.
        if outage is not None:
            raise outage
        finish_abandoned(address.id)  # before the server is asked which rows it has
        folder, remote = self._client_folder(), None
        if server := client.server:
            if self.may_exist() or any(written) or info.earlier_options:
                address, remote = self._find(server, address, written)
                self.write_id_file(address)
            else:
                server.probe()
        is_branch = bool(client.settings.resume_from or client.settings.fork_from)
        if server and not is_branch:
            self._look_at_rows(server, remote, written)
        chosen = identity.naming_arguments(remote, self._labels, self._given, info.earlier_options)
        if remote is not None and self._is_sync:
            chosen["config"] = None  # the first launch's, which later ones may have changed
        defaults = {
            "dir": str(folder),
            "save_code": save_code,
            "resume": "allow" if client.is_online or any(written) else None,
        }
        client.start(defaults, {**chosen, **address._asdict()})
        if remote is not None:
            internals.restore_class_labels(client.run, remote.client_config)
        if server and is_branch:  # the user has chosen which of the earlier rows the run keeps
            self._rewound_at, self.ingestion = written, Ingestion()
            self._shown_at_start = Position()
        return remote.metric_table if remote else []

    def _client_folder(self) -> Path:
        if not allows_chmod(self._info.folder) and self.scratch is None:
            self.scratch = tempfile.TemporaryDirectory(prefix="sglog-wandb-")
        return Path(self.scratch.name) if self.scratch else self._info.folder

    def _find(
        self, server: WandbServerApi, address: RunAddress, written: Position
    ) -> tuple[RunAddress, ServerRun | None]:
        settings = self._client.settings
        if (remote := server.run(address)) is not None:
            return address, remote
        if settings.fork_from or settings.resume_from or self._client.must_resume:
            return address, None
        # First, so that the mirror's state says that nothing was delivered before a new run exists.
        if any(written) and not self.writes_from_start:
            raise StartOver
        self._rewound_at = Position()
        return (address, None) if settings.sweep_id else identity.claim(server, address)

    def _look_at_rows(
        self, server: WandbServerApi, remote: ServerRun | None, written: Position
    ) -> None:
        if remote is None:
            self.ingestion = Ingestion()
        is_asked = self._is_sync or any(written)
        shown = server.last_cursor(remote, self._info.id) if is_asked else Position()
        if self._is_sync:
            refuse_stale_folder(shown, self._info)
        # A launch does not wait here: its user expects `wandb.run` once the logger is made.
        if (self._is_sync or self.address) and self.ingestion.may_be_on_its_way(shown):
            raise BusyError(_STILL_INGESTING)
        self._shown_at_start = shown

    def rows_sent_until(self, written: Position) -> Position:
        """Return how far the open run needs no rows. Raises BusyError while more may turn up."""
        client, shown = self._client, self._shown_at_start
        if client.server is None or not any(written):
            return written
        if shown is None or self.ingestion.may_be_on_its_way(shown):
            shown = client.server.last_cursor(client.server.run(client.address), self._info.id)
            if self.ingestion.may_be_on_its_way(shown):
                raise BusyError(_STILL_INGESTING)
            if self._shown_at_start not in (None, shown):
                raise StartOver  # the client has numbered its rows on from too few
        self._shown_at_start = shown
        self.ingestion = Ingestion()
        return max(shown, self._rewound_at)
