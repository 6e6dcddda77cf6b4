"""Starting, joining and finishing runs of the wandb client."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

# Here, on the caller's thread. wandb would load it lazily on the mirror's, without Python's
# import lock, and one of the two threads could then get half a module.
import PIL.Image  # noqa: F401
import wandb

from sglog.backends.wandb import internals
from sglog.backends.wandb.internals import Run
from sglog.backends.wandb.server import Server
from sglog.errors import LoggerError
from sglog.trouble import reason

# After a timeout the run's id stays "in use" in the process, so never time out.
_INIT_TIMEOUT_SECONDS = 30 * 24 * 3600.0
_SETTING_NAMES = {"id": "run_id", "tags": "run_tags", "name": "run_name", "notes": "run_notes"}
_NOT_SOURCE = ("wandb", "site-packages", "node_modules")

_taken: weakref.WeakSet[Run] = weakref.WeakSet()  # runs that have a logger
_starting = threading.Lock()


class Client:
    def __init__(self, arguments: dict[str, Any], api_server: str | None, insist: bool) -> None:
        """Raises for settings that can never work. Does not touch the network."""
        self.run: Run = None
        self._placeholder: Run = None
        self._arguments = dict(arguments)
        given = self._arguments.pop("settings", None) or {}
        try:
            self._given = (
                wandb.Settings(**given) if isinstance(given, Mapping) else given.model_copy()
            )
            self._given.init_timeout = _INIT_TIMEOUT_SECONDS
            if api_server:
                self._given.base_url = api_server
            for name in arguments.keys() & {"project", "entity", "mode", *_SETTING_NAMES}:
                setattr(self._given, _SETTING_NAMES.get(name, name), arguments[name])
            # Also starts the client's service, so that its exit hook is older than sglog's.
            self.settings = wandb.setup().settings.model_copy()
        except (ValueError, wandb.errors.UsageError) as error:
            raise ValueError(f"W&B settings: {reason(error)}") from None
        self.settings.update_from_settings(self._given)
        internals.listen_through_teardown()

        self.joined = self._users_run(arguments.get("id"))
        if self.joined is not None:
            self.settings = self.joined.settings
        self.mode: str = "online" if insist else self.settings.mode
        key = self._given.api_key or internals.api_key(self.settings)
        has_credentials = bool(key or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"))
        self.lacks_key = self.is_online and not has_credentials and self.joined is None
        if self.lacks_key:
            self.mode = "offline"
        self.server = Server(self.settings, key) if key and self.is_online else None

    @property
    def is_online(self) -> bool:
        return self.mode not in ("offline", "dryrun", "disabled")

    @property
    def is_finished(self) -> bool:
        return internals.is_finished(self.run)

    @staticmethod
    def _users_run(wanted_id: str | None) -> Run:
        run = wandb.run
        is_free = run is not None and run not in _taken and not internals.is_finished(run)
        return run if run is not None and is_free and wanted_id in (None, run.id) else None

    @property
    def visible_run(self) -> Run:
        return self.run or self._placeholder

    def hold_place(self) -> None:
        """While W&B is unreachable, users' own `wandb.log` calls must not raise."""
        with _starting:
            if wandb.run is None and wandb.setup().most_recent_active_run is None:
                config = self._arguments.get("config")
                self._placeholder = wandb.init(mode="disabled", config=config)
                _taken.add(self._placeholder)

    def join(self) -> None:
        self.run = self.joined
        _taken.add(self.joined)

    def start(self, **defaults: Any) -> None:
        arguments = {**defaults, **self._arguments, "mode": self.mode, "id": defaults["id"]}
        if arguments.get("resume") in (True, "auto"):  # either can take over an unrelated run
            arguments["resume"] = "allow"
        if arguments.get("fork_from") or arguments.get("resume_from"):
            arguments.pop("resume", None)
        with _starting:
            is_first = wandb.setup().most_recent_active_run is None
            arguments["reinit"] = "return_previous" if is_first else "create_new"
            try:
                self.run = wandb.init(settings=self._given, **arguments)
            except (wandb.errors.AuthenticationError, wandb.errors.CommError) as error:
                if self.server is None:
                    raise
                self.server.probe()  # raises if this is an outage
                raise LoggerError(f"W&B refused the run: {reason(error)}") from error
            finally:
                internals.listen_through_teardown()  # WANDB_MODE=disabled delays the service
            _taken.add(self.run)
        for name in ("fork_from", "resume_from", "resume"):  # they apply to the first start only
            self._arguments.pop(name, None)

    def id_from_environment(self) -> str | None:
        """WANDB_RUN_ID, unless another run of this process has taken it."""
        return None if wandb.setup().most_recent_active_run else self.settings.run_id

    def save_code(self, run_folder: Path) -> None:
        """The Python files beside and below the running script."""
        script = Path(sys.argv[0] if sys.argv else "").resolve()
        root = script.parent if script.suffix == ".py" else Path.cwd()

        def is_excluded(path: str, _root: str = "") -> bool:
            parts = Path(path).relative_to(root).parts
            is_foreign = any(part[0] == "." or part in _NOT_SOURCE for part in parts)
            return is_foreign or Path(path).is_relative_to(run_folder)

        self.run.log_code(str(root), exclude_fn=is_excluded)

    def finish(self, exit_code: int) -> None:
        if self.run is not self.joined:
            self.run.finish(exit_code=exit_code)
        self._release()

    def abandon(self) -> None:
        if self.run not in (None, self.joined) or _starting.locked():
            internals.skip_teardown_at_exit()
        self._release()

    def _release(self) -> None:
        if self.joined is not None:
            _taken.discard(self.joined)
        if wandb.run is not None and wandb.run is self._placeholder:
            wandb.run.finish()


class UploadWatcher:
    """Follows the client while it finishes a run, to tell slow from stuck."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._bytes = 0
        self._tasks: set[str] = set()
        self._wanted, self._done = threading.Event(), threading.Event()
        # Started now: Python starts no thread once the process is exiting.
        threading.Thread(target=self._watch, name="sglog-wandb-progress", daemon=True).start()

    def progress(self) -> tuple[int, int]:
        self._wanted.set()
        return self._bytes, len(self._tasks)

    def _watch(self) -> None:
        self._wanted.wait()
        while not self._done.wait(0.25):
            with contextlib.suppress(Exception):  # the run is not open, or has just finished
                uploaded, tasks = internals.upload_state(self._client.run)
                self._bytes = max(self._bytes, uploaded)  # a retry sends the same bytes again
                self._tasks.update(tasks)

    def stop(self) -> None:
        self._done.set()
        self._wanted.set()
