"""The MLflow backend: its options, and how it finds, starts and ends the MLflow run."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sglog._util import LoggerError, describe_value, log, optional, read_option, text_matching
from sglog.backends import origin, urls
from sglog.backends.access import AccessError, importing_client, retry_once_if_refused
from sglog.backends.mlflow import address, cursors, errors, names
from sglog.backends.mlflow.kinds import KIND_TABLE
from sglog.backends.remote_cursor import refuse_stale_folder
from sglog.backends.resuming import ResumingBackend
from sglog.format import layout
from sglog.values.encoders.config import config_payload

if TYPE_CHECKING:
    from sglog.backends.mlflow.sender import MLflowSender  # noqa: F401

_STATUSES = {"finished": "FINISHED", "failed": "FAILED", "interrupted": "KILLED"}
_RUN_ID = re.compile(r"[A-Za-z0-9][\w-]{0,200}", re.ASCII)
_run_id = text_matching(_RUN_ID.pattern, "the id of an MLflow run")


class MLflowBackend(ResumingBackend["MLflowSender"]):
    """Mirrors a run to MLflow. It imports mlflow only in `check`, so other ranks never do.

    `MLflowLogger` documents the options, and `Backend` the methods. `MLflowSender` sends the
    records.
    """

    name = "mlflow"
    native_kinds = frozenset(KIND_TABLE)
    _service, _id_prefix = "MLflow", layout.MLFLOW_ID_PREFIX
    _experiment: Mapping[str, str] = {}  # its "name" or its "id", from `open` on

    def __init__(
        self,
        *,
        tracking_uri: str | os.PathLike[str] | None = None,
        mlflow_id: str | None = None,
        tags: Mapping[str, Any] | None = None,
    ) -> None:
        self.run_id: str | None = None
        """The MLflow run's id, once MLflow has answered."""
        self._uri: str = read_option("tracking_uri", optional(address.checked), tracking_uri) or ""
        self._asked_id: str | None = read_option("mlflow_id", optional(_run_id), mlflow_id)
        given_tags = read_option("tags", optional(_tags), tags)
        self._tags = given_tags or {}
        self._experiment_of_run = ""  # its id, once MLflow has answered
        super().__init__()

    def __getstate__(self) -> dict[str, Any]:
        """Return the options as builtins without secrets: pickles end up in shared checkpoints."""
        # The keys are stored in users' pickles, so they stay even if an attribute is renamed.
        uri = urls.public(self._uri)
        return {"_uri": uri, "_asked_id": self._asked_id, "_tags": dict(self._tags)}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        """Restore the options. The further keys of older pickles are not needed."""
        MLflowBackend.__init__(self)
        self._uri, self._asked_id = state["_uri"], state["_asked_id"]
        self._tags = dict(state["_tags"])

    def options(self) -> dict[str, Any]:
        uri = urls.public(self._uri) or None
        return {"tracking_uri": uri, "mlflow_id": self._asked_id, "tags": self._tags}

    def state_for_next_launch(self) -> dict[str, Any]:
        return {"experiment": dict(self._experiment)} if self._experiment else {}

    def web_page(self) -> str | None:
        """Return the run's page, once a tracking server has answered."""
        if not (self._experiment_of_run and address.is_web(self._uri)):
            return None
        page = f"experiments/{self._experiment_of_run}/runs/{self.run_id}"
        return f"{urls.public(self._uri)}/#/{page}"

    def check(self) -> None:
        with importing_client("MLflow", "mlflow"):
            import mlflow

            from sglog.backends.mlflow.server import MLflowServerApi
        default = mlflow.get_tracking_uri()
        if self._uri in ("", urls.public(default).rstrip("/")):  # as it was stored
            self._uri = read_option("MLFLOW_TRACKING_URI", address.checked, default)

        def probe() -> None:
            with self._mirror_errors():
                MLflowServerApi(self._uri).probe()

        if address.is_web(self._uri):
            self._probe.check(probe, AccessError)

    def _prepare(self) -> bool:
        self._service = urls.public(self._uri)
        self._experiment = self._experiment or self._choose_experiment()
        return bool(self._given_id() or self._stored_ids())

    def _connect(self) -> None:
        retry_once_if_refused(self._open_run, AccessError)

    def _choose_experiment(self) -> Mapping[str, str]:
        """Keep to an earlier launch's choice, so that a sync needs none of the job's variables."""
        from sglog.backends.mlflow import experiments

        named = {"name": self._info.project_name}
        if "project_name" not in self._info.default_names:
            return named
        earlier = self._info.saved_state.get("experiment")
        return earlier or experiments.from_environment() or named

    def _open_run(self) -> None:
        from sglog.backends.mlflow import tracking
        from sglog.backends.mlflow.artifacts import open_artifacts
        from sglog.backends.mlflow.run import MLflowRunWriter
        from sglog.backends.mlflow.sender import MLflowSender

        run = self._info
        with self._mirror_errors():
            store = tracking.open_store(self._uri)
            found = self._find_or_create(store)
            self.run_id, held = found.info.run_id, found.data.tags
            self._experiment_of_run = found.info.experiment_id
            self._store_id(_run_id(self.run_id))
            if self._is_sync:
                refuse_stale_folder(max(cursors.read_both(held, run.id)), run)
            self._writer = MLflowRunWriter(store, found.info.run_id, run.report_refusal)
            if found.info.status != "RUNNING":
                self._writer.set_status("RUNNING")
            source = {k: v for k, v in _source_tags(run.folder).items() if k not in held}
            self._writer.set_tags({**source, **{names.key(k): v for k, v in self._tags.items()}})
            artifacts = open_artifacts(found.info.artifact_uri, self._uri, run.folder)
            self._sender = MLflowSender(self._writer, artifacts, held, run)

    def _find_or_create(self, store: Any) -> Any:
        from sglog.backends.mlflow import tracking

        info, where = self._info, urls.public(self._uri)
        if given := self._given_id():
            if (found := tracking.live_run(store, given)) is None:
                raise LoggerError(f"MLflow has no run {given!r} at {where}, or it was deleted")
            return found
        ids = self._stored_ids()
        for run_id in filter(_RUN_ID.fullmatch, ids):
            if found := tracking.live_run(store, run_id):
                return found
        experiment = self._experiment_id(store)
        name, started = info.experiment_name, origin.started_ms(info.folder)
        found = tracking.run_for(store, experiment, info.id, name, origin.user(), started)
        if ids:
            message = "sglog: MLflow has no run %s at %s, so the whole run goes to %s."
            log.warning(message, ids[0], where, found.info.run_id)
        return found

    def _experiment_id(self, store: Any) -> str:
        from sglog.backends.mlflow import experiments

        try:
            found = experiments.find_or_create(store, self._experiment)
        except errors.NoExperimentError:  # a variable may have been corrected since
            corrected = experiments.from_environment()
            if not corrected or "project_name" not in self._info.default_names:
                raise
            found = experiments.find_or_create(store, corrected)
        self._experiment = {"name": found.name}  # an id means nothing to another server
        return str(found.experiment_id)

    def _given_id(self) -> str | None:
        """Return `mlflow_id`, or the run that `mlflow run` or a platform has made for this job."""
        inherits = not (self._is_sync or self._stored_ids())
        return self._asked_id or (os.environ.get("MLFLOW_RUN_ID") if inherits else None)

    def upload(self, files: Sequence[Path]) -> None:
        with self._mirror_errors():
            self._store_id(_run_id(self.run_id))  # in case the folder was deleted
            self._open_sender().upload(files)

    def close(self, status: str) -> None:
        with self._mirror_errors():
            self._open_sender().finish()
            self._writer.set_status(_STATUSES[status], origin.ended_ms(self._info.folder))

    def download(self, name: str, target: Path) -> bool:
        if self._sender is None:
            return super().download(name, target)
        with self._mirror_errors():
            return self._sender.download(name, target)

    def _for_mirror(self, error: Exception) -> Exception:
        return errors.for_mirror(error, self._uri)


def _source_tags(folder: Path) -> dict[str, str]:
    """Return the tags about the script and its commit that `mlflow.start_run` would set."""
    tags = {"mlflow.source.type": "LOCAL"}
    if launch := origin.last_launch(folder):
        tags["mlflow.source.name"] = launch.command[0] if launch.command else ""
        tags["mlflow.source.git.commit"] = launch.git["commit"] if launch.git else ""
    return {key: value for key, value in tags.items() if value}


def _tags(value: Any) -> dict[str, str]:
    if not isinstance(value, Mapping):
        raise TypeError(
            f"expected a mapping such as {{'team': 'vision'}}, got {describe_value(value)}"
        )
    return {key: str(item) for key, item in config_payload(value).value.items()}
