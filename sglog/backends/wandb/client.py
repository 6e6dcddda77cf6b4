"""Starts, joins, restarts and finishes runs of the wandb client."""

from __future__ import annotations

import contextlib
import os
import re
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

# Here, on the caller's thread. wandb would load it lazily on the mirror's, without Python's
# import lock, and one of the two threads could then get half a module.
import PIL.Image  # noqa: F401
import wandb

from sglog._util import TEMPORARY_PREFIX, LoggerError, describe_error
from sglog._util.secrets import mask_console_line
from sglog.backends.access import SHORT_REFUSAL_SECONDS
from sglog.backends.wandb import internals, metadata
from sglog.backends.wandb.internals import ClientRun
from sglog.backends.wandb.login import apply_login
from sglog.backends.wandb.metrics import MetricDefinitions
from sglog.backends.wandb.server import RunAddress, WandbServerApi
from sglog.backends.wandb.user_calls import UserCalls

# After a timeout the run's id stays "in use" in the process, so never time out.
_INIT_TIMEOUT_SECONDS = 30 * 24 * 3600.0
_SETTING_NAMES = {
    **{name: name for name in ("project", "entity", "mode", "fork_from", "resume_from")},
    **{name: f"run_{name}" for name in ("id", "name", "tags", "notes", "group", "job_type")},
}
_FIRST_START_ONLY = ("fork_from", "resume_from", "resume")
# The machine and the output of `sglog sync` are not those of the run.
_SYNC_SETTINGS = {
    **dict.fromkeys(["x_disable_meta", "x_disable_stats", "disable_git"], True),
    "x_save_requirements": False,
    "console": "off",
}
_SYNC_TRANSMIT_SECONDS = 5.0  # so that followed rows arrive in 10 s; the client's own is 15
_NOT_SOURCE = ("wandb", "site-packages", "node_modules")

_taken: weakref.WeakSet[ClientRun] = weakref.WeakSet()  # runs that have a logger
_abandoned: dict[str, WandbClient] = {}  # by the id of a run that the service may still hold open
_starting = threading.RLock()
_setting_up = threading.Lock()  # a follower makes clients on many threads


def allows_chmod(folder: Path) -> bool:
    """Return whether the client can copy files there, which it does with their mode and times.

    Raises OSError on a full disk.
    """
    with tempfile.NamedTemporaryFile(dir=folder, prefix=TEMPORARY_PREFIX, buffering=0) as file:
        file.write(bytes(2**16))
        try:
            os.chmod(file.name, 0o600)
            os.utime(file.name)
        except OSError:
            return False
    return True


def finish_abandoned(run_id: str) -> None:
    """End the run if a closed logger of this process left it open: an id opens only once."""
    if (earlier := _abandoned.pop(run_id, None)) is not None:
        earlier.finish_if_open()


class WandbClient:
    """One logger's use of the wandb client: its settings, its login and its client run.

    A client run is what `wandb.init` returns. One W&B run can have several in turn, since a client
    that has stopped sending is restarted.
    """

    def __init__(self, arguments: dict[str, Any], api_server: str | None, is_sync: bool) -> None:
        """Read the settings and the login without the network. Raises if they can never work."""
        self.run: ClientRun = None
        self.url: str | None = None
        """The run's page, from when it has opened online."""
        self.metrics = MetricDefinitions()
        self.user_calls = UserCalls(self.metrics)
        self._placeholder: ClientRun = None
        self._replaced: list[ClientRun] = []  # which the user may still hold
        self._secret_config: dict[str, Any] = {}  # what a restarted run is opened without
        self._is_starting = self._is_abandoned = False
        self._run_id: str | None = None
        self._changing_run = threading.RLock()  # held while the run starts or finishes
        self._arguments = dict(arguments)
        self._read_settings(api_server, is_sync)
        self.joined: ClientRun = None if is_sync else self._users_run(arguments.get("id"))
        self.is_users = self.joined is not None
        """Whether the user opened the run, and will finish it."""
        if self.joined is not None:
            self.settings = self.joined.settings.model_copy()
        self.mode: str = "online" if is_sync else self.settings.mode
        has_login = not self.is_online or apply_login(self.settings, self._explicit_key())
        self.lacks_login = not has_login and self.joined is None
        if self.lacks_login:
            self.mode = "offline"
        self.server = WandbServerApi(self.settings) if has_login and self.is_online else None

    def _read_settings(self, api_server: str | None, is_sync: bool) -> None:
        given: Any = self._arguments.pop("settings", None) or {}
        overrides = {"init_timeout": _INIT_TIMEOUT_SECONDS, **(_SYNC_SETTINGS if is_sync else {})}
        if api_server:
            overrides["base_url"] = api_server
        try:
            is_mapping = isinstance(given, Mapping)
            self._given = wandb.Settings(**given) if is_mapping else given.model_copy()
            for name, value in overrides.items():
                setattr(self._given, name, value)
            with _setting_up, metadata.masked_slurm_variables():
                # Also starts the client's service, so that its exit hook is older than sglog's.
                self._library = wandb.setup()
            self.settings = self._library.settings.model_copy()
            if is_sync and self.settings.x_file_stream_transmit_interval is None:
                self._given.x_file_stream_transmit_interval = _SYNC_TRANSMIT_SECONDS
            self.settings.update_from_settings(self._given)
            for name in self._arguments.keys() & _SETTING_NAMES.keys():
                setattr(self.settings, _SETTING_NAMES[name], self._arguments[name])
        except (ValueError, wandb.errors.UsageError) as error:
            raise ValueError(f"W&B settings: {describe_error(error)}") from None
        internals.listen_through_teardown()

    def _explicit_key(self) -> str | None:
        key: str | None = (self._given if self.joined is None else self.settings).api_key
        return key

    def setting(self, argument: str) -> Any:
        """Return an argument of `wandb.init`, as the arguments, settings or variables give it."""
        return getattr(self.settings, _SETTING_NAMES[argument])

    @property
    def is_online(self) -> bool:
        return self.mode not in ("offline", "dryrun", "disabled")

    @property
    def must_resume(self) -> bool:
        return self._arguments.get("resume") == "must"

    @property
    def address(self) -> RunAddress:
        """Where the open run is in W&B."""
        return RunAddress(self.run.entity or None, self.run.project, self.run.id)

    @property
    def visible_run(self) -> ClientRun:
        """The run for the user: the open one, or else the disabled one that holds its place."""
        return self.run or self._placeholder

    @staticmethod
    def _users_run(wanted_id: str | None) -> ClientRun:
        run = wandb.run
        is_free = run is not None and run not in _taken and not internals.is_finished(run)
        return run if run is not None and is_free and wanted_id in (None, run.id) else None

    def id_from_environment(self) -> str | None:
        """Return WANDB_RUN_ID, unless another run of this process has taken it."""
        return None if internals.latest_open_run() else self.settings.run_id

    def hold_place(self) -> None:
        """Make a disabled run `wandb.run` until the real one opens, so `wandb.log` works."""
        with _starting:
            if wandb.run is None and internals.latest_open_run() is None:
                self._put_placeholder(self._arguments.get("config"))

    def _put_placeholder(self, config: Any) -> None:
        self._placeholder = wandb.init(mode="disabled", config=config, reinit="create_new")
        _taken.add(self._placeholder)
        self.user_calls.attach(self._placeholder, is_live=False)
        if self._is_abandoned:
            self._release()

    def join(self) -> None:
        """Log to the run that the user has opened."""
        self.run, self.joined = self.joined, None
        _taken.add(self.run)

    def start(self, defaults: Mapping[str, Any], chosen: Mapping[str, Any]) -> None:
        """Call `wandb.init`. The user's arguments override `defaults`, and `chosen` those."""
        arguments = {**defaults, **self._arguments, **chosen, "mode": self.mode}
        if arguments.get("resume") in (True, "auto"):  # either can take over an unrelated run
            arguments["resume"] = "allow"
        if self.settings.fork_from or self.settings.resume_from:
            arguments.pop("resume", None)
        self._run_id = arguments["id"]
        with self._changing_run:
            try:
                self._init(arguments)
            except LoggerError as error:
                if not re.search(r"\b40[13]\b", str(error)):
                    raise
                time.sleep(SHORT_REFUSAL_SECONDS)
                self._init(arguments)
        for name in _FIRST_START_ONLY:
            self._arguments.pop(name, None)
        for settings in (self.settings, self._given, self._library.settings):
            settings.fork_from = settings.resume_from = None

    def _init(self, arguments: dict[str, Any]) -> None:
        with _starting, metadata.masked_metadata(self._given):
            is_global = wandb.run is None or wandb.run is self._placeholder
            is_first = internals.latest_open_run() in (None, self._placeholder) and is_global
            arguments["reinit"] = "return_previous" if is_first else "create_new"
            self._is_starting = True
            try:
                self.run = wandb.init(settings=self._given, **arguments)
            except (wandb.errors.Error, ValueError) as error:
                if self.server is not None and "in use" not in str(error):
                    internals.release_id(arguments["id"])
                    self.server.probe()  # raises if this is an outage
                raise LoggerError(f"W&B refused the run: {describe_error(error)}") from error
            finally:
                self._is_starting = False
                internals.listen_through_teardown()  # WANDB_MODE=disabled delays the service
            _taken.add(self.run)
            if wandb.run is not None and wandb.run is self._placeholder:  # beside another run
                wandb.run, wandb.config, wandb.summary = self.run, self.run.config, self.run.summary
        if self._is_abandoned:
            self.run.finish(exit_code=255)
            raise ConnectionError("the run opened only after the logger was closed")

    def share(self, earlier_metrics: list[Any]) -> None:
        """Prepare the open run for taking the user's own calls beside sglog's."""
        run = self.run
        self.url = run.url if self.is_online and not run.offline else None
        internals.filter_console(run, mask_console_line)
        internals.filter_config(run, metadata.masked_config)
        if self._secret_config:  # the script may still read them from `wandb.config`
            run.config.update(self._secret_config, allow_val_change=True)
        self.metrics.attach(run, earlier_metrics)
        self.metrics.publish(now=True)
        self.user_calls.attach(run, is_live=True)
        for replaced in self._replaced:  # `summary`, `config` and the rest now reach the new run
            replaced.__dict__ = vars(run)
        if self._replaced:
            run.finish = run.finish

    def service_is_alive(self) -> bool:
        """Return whether the client's service process, which does all its sending, answers."""
        try:
            self.run.status()
        except wandb.errors.UsageError:  # the run is finished
            return True
        except Exception:  # sockets, mailboxes and the event loop each have their own
            return False
        return True

    def drop_run(self) -> None:
        """End the client's run, so that the same W&B run can be started again."""
        if (run := self.run) is None:
            return
        self.metrics.attach(None)
        if internals.is_finished(run):
            self.is_users = False
        else:
            self.user_calls.pause()
            config = dict(run.config)
            self._arguments["config"] = masked = metadata.masked_config(config)
            self._secret_config = {k: v for k, v in config.items() if masked.get(k) is not v}
            if self.is_users:  # its login, proxy and the rest are in no argument
                self._given = self.settings.model_copy()
                self._given.init_timeout = _INIT_TIMEOUT_SECONDS
            with _starting:
                if wandb.run is run:
                    self._put_placeholder(config)
            if self.service_is_alive():
                with self._changing_run:
                    type(run).finish(run, exit_code=255)
            else:
                internals.stop_console(run)
                self.restart_service()
            self._replaced.append(run)
        self.run = None

    def restart_service(self) -> None:
        """Start a new service in place of one that has died, unless another logger has."""
        with _starting:
            if wandb.setup() is self._library:
                with contextlib.suppress(Exception, SystemExit):  # it cannot say goodbye
                    internals.teardown()
                os.environ.pop("WANDB_SERVICE", None)
                with metadata.masked_slurm_variables():
                    wandb.setup(self._library.settings)
                # Its exit hook is newer than sglog's, so it would end the service too early.
                internals.skip_teardown_at_exit()
            self._library, self.is_users = wandb.setup(), False
        internals.listen_through_teardown()
        if self.server is not None:
            self._given.api_key = self.settings.api_key  # teardown forgets `wandb.login(key=)`
            self.server = WandbServerApi(self.settings)

    def save_code(self, run_folder: Path) -> None:
        """Upload the Python files beside and below the running script."""
        script = Path(sys.argv[0] if sys.argv else "").resolve()
        root = script.parent if script.suffix == ".py" else Path.cwd()

        def is_excluded(path: str, _root: str = "") -> bool:
            parts = Path(path).relative_to(root).parts
            is_foreign = any(part[0] == "." or part in _NOT_SOURCE for part in parts)
            return is_foreign or Path(path).is_relative_to(run_folder)

        self.run.log_code(str(root), exclude_fn=is_excluded)

    def finish(self, exit_code: int) -> None:
        """Wait until the client has sent the rest, or given up on it. A user's run stays open."""
        if not self.is_users:
            with self._changing_run:
                self.run.finish(exit_code=exit_code)
        self._release()

    def abandon(self) -> None:
        """Stop waiting for the client, now and at the exit of the process."""
        self._is_abandoned = True  # a start that is under way then undoes itself
        if (self.run is not None and not self.is_users) or self._is_starting:
            internals.skip_teardown_at_exit()
            _abandoned[self._run_id or self.run.id] = self
        self._release()

    def finish_if_open(self) -> None:
        """Wait for a start or finish that is under way, and end the run if that leaves it open."""
        with self._changing_run:
            run = self.run
            if run is not None and not internals.is_finished(run) and self.service_is_alive():
                type(run).finish(run, exit_code=255)

    def _release(self) -> None:
        """Free `wandb.run`, or later runs of this process would lose their `wandb.log` calls."""
        if self.is_users and self.run is not None:
            _taken.discard(self.run)
        if wandb.run is not None and wandb.run is self._placeholder:
            wandb.run.finish()
