"""Sends one launch or sync to W&B, restarts a failed client, and confirms what has arrived.

When the client stops delivering, its run is ended and opened again, and the mirror starts over.
That is the same path as a resume, which leaves out what the server holds.
"""

from __future__ import annotations

import contextlib
import math
import os
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from sglog._util import LoggerError, describe_error, log, sync_command
from sglog._util.secrets import mask_text
from sglog.backends.base import BusyError, RunInfo, StartOver
from sglog.backends.wandb import files, history, internals
from sglog.backends.wandb.alerts import AlertSender
from sglog.backends.wandb.artifacts import ArtifactUploader
from sglog.backends.wandb.client import WandbClient
from sglog.backends.wandb.client_log import ClientLog
from sglog.backends.wandb.ingestion import Ingestion
from sglog.backends.wandb.opener import RunOpener
from sglog.backends.wandb.progress import UploadWatcher
from sglog.backends.wandb.sender import WandbSender
from sglog.backends.wandb.server import PROBE_SECONDS, RunAddress
from sglog.backends.wandb.transport import ServiceDiedError
from sglog.format import Position, Record

_EXIT_CODES = {"finished": 0, "failed": 1, "interrupted": 255}  # wandb itself uses 255 for Ctrl-C
_POLL_SECONDS = 1.0
_CONFIRM_SECONDS = 4.0
_RESTARTS_AT_CLOSE = 2
_CATCH_UP_SECONDS = 60.0
_NOT_SHOWN_YET = "W&B has taken them, and does not show them yet"


class _Backoff:
    """Spaces out a repeated attempt: each pause is twice the last, until there is a long calm."""

    def __init__(self, longest: float = 600.0) -> None:
        self._longest, self._pause, self._last = longest, 0.0, -math.inf

    def try_attempt(self) -> bool:
        """Return whether an attempt is due. If so, it counts as made."""
        since = time.monotonic() - self._last
        if since < self._pause:
            return False
        is_calm = since > 2 * self._longest
        self._pause = 1.0 if is_calm else min(2 * self._pause, self._longest)
        self._last = time.monotonic()
        return True


class WandbConnection:
    """The connection of one launch or sync to its W&B run, through every restart of the client.

    The mirror's thread calls it, except for `download`, `progress` and `stop`.
    """

    def __init__(
        self,
        client: WandbClient,
        info: RunInfo,
        given: Mapping[str, Any],
        *,
        as_artifacts: bool,
        save_code: bool,
        is_sync: bool,
    ) -> None:
        self.info = info
        self.is_confirmed = False
        """Whether the server has shown everything, when asked at the close."""
        self.shortfall: str | None = None
        """Why the server has not, in words."""
        self._client, self._opener = client, RunOpener(client, info, given, is_sync)
        self._as_artifacts, self._save_code, self._is_sync = as_artifacts, save_code, is_sync
        self._uploader, self._watcher = ArtifactUploader(client, info.folder), UploadWatcher(client)
        self._alerts, self._alert_attempts = AlertSender(client, info), _Backoff(60)
        self._sender: WandbSender | None = None
        self._log = ClientLog(None)
        self._earlier_metrics: list[Any] = []
        self._is_shared = self._code_is_due = False
        self._written = info.launch_start
        self._is_superseded: bool | None = None
        self._must_restart = self._has_finished = self._has_warned = False
        self._restarts_at_close = 0
        self._polled = 0.0
        self._restarts, self._resends = _Backoff(), _Backoff()
        self._event_uploads, self._lag_checks = _Backoff(60), _Backoff(60)
        self._thread = threading.current_thread()
        client.metrics.add_axes(history.defined_axes(info.axes))
        if isinstance(table := info.saved_state.get("metrics"), list):
            client.metrics.restore_users(table)
        files.remove_event_file_links(info.folder)
        if client.lacks_login:
            message = "sglog: there is no W&B API key, so the run is kept offline. To send it "
            log.warning(
                message + "later, run `wandb login` and then: %s", sync_command(info.folder)
            )

    @property
    def address(self) -> RunAddress | None:
        """Where the run is in W&B, or None if it has not been open yet."""
        return self._opener.address

    @property
    def is_accepted(self) -> bool:
        """Whether the server has taken everything, but does not show it all."""
        return self.shortfall == _NOT_SHOWN_YET

    def state(self) -> dict[str, Any]:
        """Return what the next launch or sync must know, as JSON."""
        if self._client.mode == "disabled":
            return {}
        metrics = self._client.metrics.users_table()
        return {**self._opener.state(), **self._alerts.state(), "metrics": metrics}

    def open(self, outage: OSError | None) -> Position:
        """Start or continue the run. Returns the position up to which it needs no rows."""
        client = self._client
        try:
            if self._must_restart:
                client.drop_run()
                self._must_restart = self._has_finished = False
            if client.run is None:
                self._start(outage)
            if client.run.disabled:
                return self._written
            if not self._is_shared:
                self._share()
            held = self._opener.rows_sent_until(self._written)
        except ServiceDiedError as error:
            if client.run is None:
                client.restart_service()
            self._start_over(describe_error(error))
        except StartOver:
            self._start_over()
        if self._is_superseded is None:
            self._is_superseded = held > self.info.launch_start
        self._opener.writes_from_start = False
        self._alerts.begin(min(held, self._written))
        earlier, self._sender = (
            self._sender,
            WandbSender(
                client,
                self.info,
                self._uploader,
                self._alerts,
                as_artifacts=self._as_artifacts,
                written_before=self._written,
                rows_sent_until=held,
                is_superseded=self._is_superseded,
            ),
        )
        if earlier is not None:
            self._sender.files.max_bytes = earlier.files.max_bytes
        return self._sender.numbers_sent_until

    def _start(self, outage: OSError | None) -> None:
        is_first = self.address is None
        self._earlier_metrics = self._opener.start(self._written, self._save_code, outage)
        self._log, self._is_shared = ClientLog(self._client.run), False
        self._code_is_due = self._save_code and is_first

    def _share(self) -> None:
        client = self._client
        client.share(self._earlier_metrics)
        internals.before_finish(client.run, self._before_users_finish)
        self._is_shared = True
        if self._code_is_due:
            client.save_code(self.info.folder)

    def _before_users_finish(self) -> None:
        if threading.current_thread() is not self._thread:
            self.info.catch_up()
            self._uploader.wait(_CATCH_UP_SECONDS)
            self._client.user_calls.commit()
            self._client.metrics.publish(now=True)

    def _start_over(self, failure: str | None = None) -> NoReturn:
        if failure and not self._has_warned:
            self._has_warned = True
            message = "sglog: the wandb client has stopped sending (%s). The run is reopened, and"
            log.warning(message + " what is missing is sent again.", mask_text(failure[:300]))
        if self._sender is not None and not self._must_restart and self._client.run is not None:
            self._record_handed(self._sender)
        self._must_restart = self._opener.writes_from_start = True
        raise StartOver

    def _record_handed(self, sender: WandbSender) -> None:
        if self._client.is_online and sender.client_run is self._client.run:
            self._opener.ingestion.record_handed(sender.history.end)
            if self._log.stream_failure and self._log.shows_no_accepted_rows:
                self._opener.ingestion = Ingestion()

    def _require_live_client(self) -> None:
        if internals.is_finished(self._client.run):
            if "WANDB_SWEEP_ID" in os.environ:  # there a new run would be the next trial's
                raise LoggerError("the sweep's run was finished while the logger was open")
            self._start_over()
        if not self._client.service_is_alive():
            self._start_over("its service has died")

    def _restart_failed_stream(self, sender: WandbSender) -> None:
        self._read_log(sender)
        if self._log.stream_failure and self._restarts.try_attempt():
            self._start_over(self._log.stream_failure)

    @contextlib.contextmanager
    def _restarting_if_dead(self) -> Iterator[None]:
        """Start over if an error is due to a dead or finished client, which raises all kinds."""
        try:
            yield
        except StartOver:
            raise
        except Exception:
            self._require_live_client()
            raise

    def write(self, record: Record) -> None:
        """Gather a record. Raises StartOver if that fails because the client has died."""
        if self._sender is not None:
            if record.position > self._written:
                self._written = record.position
            try:  # not `with`, which would cost more than the record itself
                self._sender.write(record)
            except Exception:
                self._require_live_client()
                self._restart_failed_stream(self._sender)  # nothing polls while a write fails
                raise

    def flush(self) -> None:
        """Hand what was gathered to the client, which sends it in the background."""
        if self._sender is not None:
            self._try_alerts()
            if self._sender.is_pending:
                self._require_live_client()
                with self._restarting_if_dead():
                    self._sender.flush()
                self._opener.write_id_file(self._client.address)  # in case the folder was deleted
            self._record_handed(self._sender)

    def _try_alerts(self) -> None:
        """In an outage they wait, and the rows go on to the client, which sits it out."""
        if self._alerts.is_pending and self._alert_attempts.try_attempt():
            with contextlib.suppress(OSError, LoggerError):
                self._alerts.send()
                self._alert_attempts = _Backoff(60)

    def send_logs(self, paths: Sequence[Path]) -> None:
        """Send event files and logs. In an outage they stay due, and `poll` tries again."""
        if self._sender is not None:
            self._require_live_client()
            with self._restarting_if_dead():
                self._sender.send_logs(paths)
                self._sender.files.try_events()

    def poll(self) -> float | None:
        """Restart the client if it no longer delivers. Returns the seconds until the next poll."""
        sender, client = self._sender, self._client
        if sender is None or (internals.is_finished(client.run) and not self._uploader.is_pending):
            return None
        if time.monotonic() - self._polled >= _POLL_SECONDS:
            self._polled = time.monotonic()
            self._require_live_client()
            with self._restarting_if_dead():
                client.metrics.publish()
                if client.is_online:
                    self._watch_delivery(sender)
        return _POLL_SECONDS

    def _watch_delivery(self, sender: WandbSender) -> None:
        self._restart_failed_stream(sender)
        if self._log.stream_failure:
            return
        self._try_alerts()
        if sender.files.has_due_events and self._event_uploads.try_attempt():
            sender.files.try_events()
        with contextlib.suppress(OSError, LoggerError):  # an outage, which the client sits out
            if self._log.upload_failure and self._resends.try_attempt():
                sender.send_again()
                self._log.upload_failure = None
            ingestion = self._opener.ingestion
            is_due = ingestion.is_unmeasured and time.time() - ingestion.first_time > _POLL_SECONDS
            if is_due and self._lag_checks.try_attempt():
                ingestion.record_shown(self._shown_rows(PROBE_SECONDS))

    def _read_log(self, sender: WandbSender) -> None:
        self._log.read()
        sender.files.lower_size_limit(self._log.oversized)
        self._log.oversized.clear()

    def _shown_rows(self, *timeout: float) -> Position:
        server = self._client.server
        assert server is not None
        return server.last_cursor(server.run(self._client.address, *timeout), self.info.id)

    def close(self, status: str) -> None:
        """Finish the run, and ask the server whether it has everything."""
        client, sender = self._client, self._sender
        self._try_alerts()
        if not self._has_finished:
            if sender is not None and not internals.is_finished(client.run):
                self._hand_over_the_rest(sender)
            elif sender is not None and (sender.is_pending or self._uploader.is_pending):
                self._require_live_client()
            try:
                client.finish(_EXIT_CODES[status])
            except Exception as error:
                self._restart_at_close(describe_error(error))
                raise
            self._has_finished = True
        if sender is None:
            self.is_confirmed = True
        elif client.is_online and not client.is_users:
            self._alerts.send()
            self._confirm(sender)
        self.stop()
        if self._opener.scratch is not None and self.is_confirmed:
            self._opener.scratch.cleanup()

    def _hand_over_the_rest(self, sender: WandbSender) -> None:
        self._require_live_client()
        with self._restarting_if_dead():
            if self._client.is_online:
                self._read_log(sender)
                if self._log.stream_failure:
                    self._restart_at_close(self._log.stream_failure)
            sender.flush()
            self._record_handed(sender)
            self._client.user_calls.commit()
            sender.send_summary()
            self._client.metrics.publish(now=True)
            if self._client.is_online:
                # The user's run is confirmed by a later sync, so it need not sit out an outage.
                (sender.files.try_events if self._client.is_users else sender.files.send_events)()
                self._uploader.wait()
            else:
                self._uploader.leave_offline()

    def _restart_at_close(self, failure: str | None) -> None:
        """Start over, unless that has not helped before."""
        if self._restarts_at_close < _RESTARTS_AT_CLOSE:
            time.sleep(self._restarts_at_close)
            self._restarts_at_close += 1
            self._start_over(failure)

    def _confirm(self, sender: WandbSender) -> None:
        self._read_log(sender)
        self._record_handed(sender)
        failure = self._log.stream_failure or self._log.upload_failure
        if failure:
            self._restart_at_close(self._log.stream_failure)
        failure = failure or sender.files.failure
        deadline = time.monotonic() + (0 if failure else _CONFIRM_SECONDS)
        while (lacking := self._lacking(sender)) and time.monotonic() < deadline:
            time.sleep(1)
        if self._uploader.is_pending:
            self.shortfall = self._uploader.failure
        elif self._log.stream_failure or (lacking and failure):
            self.shortfall = mask_text(f"{lacking or 'the status'}: {failure}"[:400])
        elif lacking and self._log.is_readable:
            self.shortfall, self._opener.ingestion.accepted = _NOT_SHOWN_YET, True
            if self._is_sync:  # which is there to confirm, and holds no costly machine
                raise BusyError(_NOT_SHOWN_YET)
        elif not lacking:
            self.shortfall, self.is_confirmed = None, True
            if failure:
                self.info.report_refusal("the config or the client's files", OSError(failure))

    def _lacking(self, sender: WandbSender) -> str:
        """Return what the server does not show, in words."""
        names = sender.files.missing(sender.history.media_ids)
        if any(sender.history.end) and self._shown_rows() < sender.history.end:
            names.insert(0, "rows")
        return ", ".join(names[:4]) + ", ..." * (len(names) > 4)

    def download(self, name: str, target: Path) -> bool:
        """Fetch a checkpoint or an added file to `target`. Returns False if W&B has none."""
        client, opener = self._client, self._opener
        if not opener.may_exist() or (client.server is None and not client.lacks_login):
            return False
        if client.server is None:
            raise LoggerError("there is no login to ask W&B with. Run: wandb login")
        if (remote := client.server.run(opener.wanted_address())) is None:
            if self.address is None:  # it may have been deleted, and have a successor
                raise ConnectionError(f"the run is not yet open at {client.server.url}")
            return False
        return files.download(client.server, remote.address, name, target, self._as_artifacts)

    def progress(self) -> object:
        """Return a value that changes while uploads get further."""
        events = self._sender and self._sender.files.progress()
        return self._watcher.progress(), self._uploader.sent, self._restarts_at_close, events

    def stop(self) -> None:
        """End the background threads."""
        self._watcher.stop()
        self._uploader.stop()
