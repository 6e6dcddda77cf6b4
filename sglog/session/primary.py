"""A launch in the process that holds the run folder."""

from __future__ import annotations

import contextlib
import math
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from sglog._util import ErrorReporter, LoggerError, describe_error, log
from sglog.backends import Backend, HasWebPage
from sglog.backends.webhook import with_webhook
from sglog.checkpoints import CheckpointManager, attachments
from sglog.format import ALERTS_TAG, FolderLock, Index, Status, layout
from sglog.session import exits, opening
from sglog.session.console import ConsoleLog
from sglog.session.failure import failure_alert
from sglog.session.options import Options, retention_of
from sglog.storage import open_store, threads_kept_ready
from sglog.sync import JobSync, unique_names
from sglog.values import Call, Encoded, ScalarCall, ScalarsCall
from sglog.writer import OpenRunFolder

_DEVICE_TIMEOUT_SECONDS = 60.0


class PrimarySession:
    """Opens the run, passes calls to its writer and its checkpoint manager, and closes it."""

    def __init__(self, options: Options, backends: Sequence[Backend], new_id: str) -> None:
        self.backends, self.folder = backends, Path(options["folder"])
        backends = with_webhook(backends, options["alert_webhook"])
        self.is_open = False
        self.close_override: Callable[[], None] | None = None
        """The logger's `close` if a subclass overrides it, to be called when the process ends."""
        self._options, self._strict = options, options["strict"]
        self._close_timeout = options["close_timeout"]
        self._reporter = ErrorReporter(options["strict"])
        self._tensorboard_url: str | None = None
        self._closing = threading.RLock()
        self._pre_close_hooks = contextlib.ExitStack()  # these can still log
        self._extras = contextlib.ExitStack()  # these end before the last records are written
        self._resources = contextlib.ExitStack()  # and these after the last upload

        # Whatever can be refused is asked first, while the earlier run is still in its place.
        store = open_store(
            options["storage_location"],
            options["experiment_name"],
            self.folder,
            options["storage_options"],
        )
        storage = opening.StorageProbe(store, self._reporter)
        for backend in backends:
            backend.check()
        self._console = ConsoleLog(self.folder)
        with contextlib.ExitStack() as on_failure:
            try:
                lock = FolderLock(self.folder)
                on_failure.callback(lock.release)
                manifest, restored = opening.begin_launch(options, storage, new_id)
                deferred = restored.deferred if restored else None
                self._local = OpenRunFolder(
                    self.folder,
                    lock,
                    manifest,
                    self._reporter,
                    retention_of(options),
                    [self._console],
                    follows_a_kill=manifest.follows_a_kill,
                    deferred=deferred,
                    writer_suffix=options["writer_suffix"],
                )
            except OSError as error:
                raise LoggerError(f"cannot open {self.folder}: {describe_error(error)}") from error
            self._resources.push(on_failure.pop_all())
        if store is not None:
            self._resources.enter_context(threads_kept_ready())

        self.run_id = manifest.id
        index = self._local.index  # the records of a lost machine can be behind its checkpoints
        stored_step = layout.highest_checkpoint_step(restored.checkpoints if restored else ())
        index.numbered_step = max(index.numbered_step, stored_step)
        self._local.events.start()
        self._sync = JobSync(
            self._local, unique_names(backends), store, deferred, options["upload_interval"]
        )
        self._writer = self._local.start(
            self._sync.advance, self._sync.upload_after_next_flush, options["stall_timeout"]
        )
        self.submit_number: Callable[[ScalarCall], None] = (
            self._submit_number_strictly if self._strict else self._writer.submit_number
        )
        """Queue one scalar, by the fastest way."""
        hold_versions = options["save_checkpoints_remote"] and any(
            backend.keeps_checkpoint_versions for backend in backends
        )
        self._checkpoints = CheckpointManager(
            self.folder, index, self._writer, retention_of(options), hold_versions
        )
        self._exit_state = exits.watch(self, options["handle_signals"])
        self.is_open = True
        try:
            self._sync.start()
            self._start_extras()
            self._sync.wait_until_open(wait_for_storage=not storage.is_silent)
            self._reporter.raise_pending()
        except BaseException:
            with contextlib.suppress(LoggerError):
                self.close("failed", timeout=0)
            raise

    def _start_extras(self) -> None:
        options = self._options
        if options["capture_console"]:
            self._console.start()
            self._extras.callback(self._console.stop)
        if options["monitor_system"]:
            from sglog.session.system import SystemMonitor

            self._extras.callback(SystemMonitor(self.folder, self._writer.submit).close)
        if options["launch_tensorboard"]:
            from sglog.session.tensorboard_server import TensorBoardServer

            self._sync.wait_for_event_files()  # TensorBoard never goes back to an earlier file
            try:
                server = TensorBoardServer(self.folder, options["tensorboard_port"])
            except OSError as error:
                where = f"on port {options['tensorboard_port']}"
                self._reporter.fail(
                    "server", f"cannot launch TensorBoard {where}: {describe_error(error)}"
                )
            else:
                self._resources.callback(server.close)
                self._tensorboard_url = server.url
                print(f"TensorBoard: {server.url}", flush=True)

    @property
    def status(self) -> Status:
        """The status of this launch: "running" until it has closed."""
        return self._local.manifest.status

    def links(self) -> dict[str, str]:
        """Return the URLs of the pages that show the run, by the name of their backend."""
        urls = {"tensorboard": self._tensorboard_url if self.is_open else None}
        for name, backend in unique_names(self.backends).items():
            urls[name] = backend.web_page() if isinstance(backend, HasWebPage) else None
        return {name: url for name, url in urls.items() if url}

    def submit(self, call: Call) -> None:
        """Queue a logging call for the writer."""
        self._writer.submit(call)
        self._reporter.raise_pending()

    def _submit_number_strictly(self, number: ScalarCall) -> None:
        self._writer.submit_number(number)
        self._reporter.raise_pending()

    def submit_scalars(self, call: ScalarsCall) -> None:
        """Queue a call that has only numbers, faster than `submit` would."""
        self._writer.submit_scalars(call)
        if self._strict:
            self._reporter.raise_pending()

    def save_checkpoint(
        self, name: str | None, state: Any, axis: str | None, step: int | None, blocking: bool
    ) -> None:
        self._checkpoints.save(name, state, axis, step, blocking)
        self._reporter.raise_pending()

    @property
    def checkpoints(self) -> CheckpointManager:
        """What names and records this launch's checkpoints, for a save from every rank."""
        return self._checkpoints

    def add_file(self, file_name: object) -> None:
        """Bring a file or folder of the user's into the run, and record it."""
        known = dict(self.index().files)
        if added := attachments.attach(self.folder, file_name, known, self._reporter):
            self.add(str(added.path), added)
        self._reporter.raise_pending()

    def add(self, name: str, file: Encoded) -> None:
        """Record a file that is in the run folder already."""
        self.submit(Call([(name, file)], None, None, time.time()))

    def drain(self, timeout: float = math.inf) -> None:
        """Write all queued calls to disk, numbers first, because the process may be about to end.

        Waits up to `timeout` seconds for scalars that are still on a GPU, and as long for media.
        """
        self._writer.limit_wait_for_devices(min(timeout, _DEVICE_TIMEOUT_SECONDS))
        self._upload_if_terminated()
        self._writer.flush(media_timeout=0)
        self._upload_if_terminated()
        self._checkpoints.wait(is_aborting=self._exit_state.status(None) != "finished")
        self._writer.flush(media_timeout=timeout)
        self._writer.warn_of_unfinished_media()

    def limit_wait_for_media(self, seconds: float) -> None:
        """Give up the media that is not encoded this many seconds from now."""
        self._writer.limit_wait_for_media(seconds)

    def _upload_if_terminated(self) -> None:
        if self._exit_state.was_terminated:
            self._sync.upload_records_first()

    def flush(self, durable: bool = True) -> None:
        """Return when all that was logged is in its files, and if `durable` on the disk."""
        self._checkpoints.wait()
        self._writer.flush(durable)
        if durable:
            self._sync.wait_for_hand_over()
        self._reporter.raise_pending()

    def is_recorded(self) -> bool:
        """Return True: unlike a secondary session's calls, these wait for no other process."""
        return True

    def upload(self) -> None:
        """Flush, and start sending the files that have changed."""
        self._writer.flush()
        self._sync.upload()
        self._reporter.raise_pending()

    def download(self, name: str) -> Path:
        """Return the local path of a checkpoint's latest copy, fetching it if need be."""
        # Another thread's save would look like damage, and be replaced by an older stored one.
        with self._checkpoints.lock:
            self._checkpoints.wait()
            self._writer.flush(durable=False, media_timeout=0)
            return self._sync.download(name)

    def index(self) -> Index:
        """Return the up-to-date index. The writer owns it, so do not iterate over its parts."""
        self._writer.flush(durable=False, media_timeout=0)
        return self._local.index

    def report(self, failure: Status | None) -> None:
        """Record how a trainer's last run ended, in case its exception never reaches `close`."""
        self._exit_state.report(failure)

    def on_with_block(self, raised: BaseException | None) -> None:
        """Learn that the logger's `with` block begins, or that it ends with `raised`."""
        if self.is_open:
            self._exit_state.on_with_block(raised)

    def before_close(self, callback: Callable[[], None]) -> None:
        """Have `callback` called as the run closes, while it can still log."""
        self._pre_close_hooks.callback(callback)

    @contextlib.contextmanager
    def not_keeping_logger_alive(self) -> Iterator[None]:
        """Let the garbage collector take the logger, which `close_override` otherwise holds."""
        method = weakref.WeakMethod(self.close_override) if self.close_override else lambda: None
        self.close_override = None
        try:
            yield
        finally:
            self.close_override = method()

    def close_at_exit(self, timeout: float = math.inf) -> None:
        """Close the run as the process ends, through a subclass's `close` if there is one."""
        self._close_timeout = min(self._close_timeout, timeout)
        override, self.close_override = self.close_override, None
        try:
            if override is not None and self.is_open:
                override()
        except Exception as error:  # the run's status is that of the program, not of this hook
            log.error("sglog: the logger's close() failed (%s)", describe_error(error))
        finally:
            self.close()

    def close(self, status: Status | None = None, timeout: float = math.inf) -> None:
        """Write and send everything, and end the run. By default the exit decides its status."""
        with exits.deferring_signals(), self._closing:
            if not self.is_open:
                return
            cause = self._exit_state.exception()
            self.close_override = None
            self._resources.callback(exits.forget, self)
            with self._resources:
                try:
                    self._finish_writing(cause, status)
                except KeyboardInterrupt:  # it cuts the wait for the network short, and only that
                    status, timeout = "interrupted", 0
                    self._finish_writing(None, status)
                    raise
                finally:
                    self.is_open = False
                    self._end_launch(status or self._exit_state.status(cause), timeout)
        if failure := self._checkpoints.take_failure():
            raise failure
        self._reporter.raise_pending()

    def _finish_writing(self, cause: BaseException | None, status: Status | None) -> None:
        self._writer.limit_wait_for_devices(_DEVICE_TIMEOUT_SECONDS)
        self._upload_if_terminated()  # what follows can take long
        self._checkpoints.wait(is_aborting=self._exit_state.status(cause) != "finished")
        with contextlib.suppress(LoggerError):  # when strict; the run must still be closed
            self._pre_close_hooks.close()
        self.is_open = False
        if isinstance(cause, Exception):  # Python prints it only once the capture has ended
            self._console.add_traceback(cause)
        if status is None and self._exit_state.status(cause) == "failed":
            alert = failure_alert(self._exit_state.failure(cause))
            self._writer.submit(Call([(ALERTS_TAG, alert)], None, None, time.time()))
        self._extras.close()
        self._writer.close()

    def _end_launch(self, status: Status, timeout: float) -> None:
        self._local.manifest.end_launch(status)
        self._local.write_manifest()
        try:
            self._sync.finish(status, min(timeout, self._close_timeout))
        finally:
            self._sync.report()
