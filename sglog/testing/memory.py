"""A logger for testing trainers."""

from __future__ import annotations

import atexit
import os
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from typing_extensions import Unpack

from sglog._util import unknown_name_message
from sglog.backends import Backend
from sglog.format import Manifest, Record, journal
from sglog.loggers import BaseLogger, lists_options
from sglog.session import DEFAULT_EXPERIMENT, DEFAULT_PROJECT, LoggerOptions


class MemoryLogger(BaseLogger):
    """A logger for tests: it checks and encodes every call as any logger does, and gives it back.

    Read what was logged from `records`, `points`, `configs` and `status`, before or after `close`.

    Trainers need `local_dir()` and real checkpoints, so it has a run folder: a temporary one that
    goes when the closed logger does, unless `checkpoints_dir_path` names another.
    """

    @lists_options
    def __init__(
        self,
        project_name: str = DEFAULT_PROJECT,
        experiment_name: str = DEFAULT_EXPERIMENT,
        storage_location: str | os.PathLike[str] = "local",
        resumed: bool = False,
        training_params: object = None,
        **options: Unpack[LoggerOptions],
    ) -> None:
        """Open the run, on the main rank.

        Args:
            project_name: The run's project.
            experiment_name: The run's name.
            storage_location: "local", or where to keep a copy: "s3://bucket/prefix" or a folder.
            resumed: Continue the run in `checkpoints_dir_path` or in storage, if there is one.
            training_params: A config to log under the tag "training_params".
            **options: The options of `BaseLogger`.

        Raises:
            TypeError, ValueError: An option is unknown, or its value is bad.
            LoggerError: The folder is in use, or storage or a backend rejects the credentials.
        """
        scratch = Path(tempfile.gettempdir(), f"sglog-{uuid.uuid4().hex}")
        options["checkpoints_dir_path"] = options.get("checkpoints_dir_path") or scratch
        options.setdefault("alert_webhook", False)  # a test must not notify anybody
        remove = _Remover(scratch)
        try:
            super().__init__(
                project_name, experiment_name, storage_location, resumed, training_params, **options
            )
        except BaseException:
            remove()
            raise
        if primary := self._session_ref.primary():  # which copies of this logger share
            weakref.finalize(primary, remove).atexit = False

    def create_backends(self) -> Sequence[Backend]:
        """Return no backends: the records are read from the run folder."""
        return ()

    def records(self, kind: str | None = None, tag: str | None = None) -> list[Record]:
        """Return what has been logged so far, in order. Off the main rank that is nothing.

        Args:
            kind: Return only the records of this kind, such as "scalar" or "image".
            tag: Return only the records with this tag.
        """
        if not self._on_main_rank():
            return []
        if (primary := self._session_ref.primary()) and primary.is_open:
            self.flush()
        records = journal.read(self._session_ref.folder)
        return [r for r in records if kind in (None, r.kind) and tag in (None, r.tag)]

    def points(self, tag: str) -> list[tuple[int, float]]:
        """Return `(step, value)` for each time that a scalar was logged, in order.

        Unlike `read_run(...).scalars(tag)`, this keeps a step that was logged twice or out of
        order, which is a fault that a trainer's test should see.

        Args:
            tag: The scalar's tag.

        Raises:
            ValueError: No scalar was logged with this tag.
        """
        records = self.records("scalar")
        if points := [(record.step, record.value) for record in records if record.tag == tag]:
            return points
        raise ValueError(unknown_name_message("scalar", tag, {record.tag for record in records}))

    @property
    def configs(self) -> dict[str, dict[str, Any]]:
        """The current configs, by tag."""
        configs: dict[str, dict[str, Any]] = {}
        for record in self.records("config"):
            configs.setdefault(record.tag, {}).update(record.value)
        return configs

    @property
    def status(self) -> str | None:
        """The run's status: "running", "finished", "failed" or "interrupted".

        It is None off the main rank.
        """
        manifest = Manifest.read(self._session_ref.folder) if self._on_main_rank() else None
        return manifest.status if manifest else None


class _Remover:
    """Removes a folder when called, or at exit. A forked child leaves it to its parent."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._pid = folder, os.getpid()
        atexit.register(self)  # before the run opens, so that it comes after the run is closed

    def __call__(self) -> None:
        if os.getpid() == self._pid:
            shutil.rmtree(self._folder, ignore_errors=True)
