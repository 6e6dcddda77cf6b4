"""`add_checkpoint` and `download_remote_ckpt` with `collective=True`, as every rank runs them.

A save has four steps, each of which ends on all ranks or raises on all:

1. The main rank names the save, and makes a scratch folder that the others must see.
2. The ranks plan who writes what.
3. Each writes its shards to the scratch folder. With `blocking=False` it does so from a snapshot,
   on a thread that reports through files, and so leaves the process group to training.
4. The main rank moves the save into its place, and records it.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from sglog._util import LoggerError, atomic, describe_value
from sglog.checkpoints import sharded
from sglog.checkpoints.background import BackgroundSaver
from sglog.checkpoints.manager import CheckpointManager, PendingSave, SaveRequest
from sglog.distributed import Exchange, FileExchange, GroupExchange
from sglog.format import layout
from sglog.values import DEFAULT_AXIS, Encoded

_VISIBLE_SECONDS = 5.0  # for a new folder to show on another machine
_SILENT_SECONDS = 120.0  # a busy network file system can stall that long
_SILENT_SECONDS_WHEN_ABORTING = 3.0


class CollectiveCheckpoints:
    """One rank's side of a logger's collective calls."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._background = BackgroundSaver()  # off the main rank, which uses its manager's
        self.pid = os.getpid()

    def save(
        self,
        check: Callable[[], SaveRequest],
        state: object,
        get_manager: Callable[[], CheckpointManager] | None,
    ) -> None:
        """Save every rank's `state` as one folder.

        `check` returns the call's arguments or raises. `get_manager` is given on the main rank.
        """
        group = GroupExchange.connect(is_main=get_manager is not None)
        manager: CheckpointManager | None = None
        background = self._background

        def announce() -> tuple[SaveRequest, str | None]:
            nonlocal manager, background
            if not isinstance(state, Mapping):
                raise TypeError(
                    "add_checkpoint: with collective=True the state must be a dict, such as "
                    f"{{'model': model}}, got {describe_value(state)}"
                )
            request = check()
            if get_manager is not None:
                manager = get_manager()
                held.enter_context(manager.lock)
                background = manager.background
            background.wait()
            failure = background.take_failure()
            return request, str(failure) if failure else None

        def name(calls: list[tuple[SaveRequest, str | None]]) -> tuple[PendingSave, str, list[str]]:
            assert manager is not None
            _require_same("add_checkpoint", [request.name for request, _ in calls])
            pending = manager.prepare(calls[group.rank][0], layout.numbered_sharded_name)
            last = sharded.current_save(self._folder, pending.name)
            after_ns = max(manager.recorded_ns(pending.name), last.saved_ns if last else 0)
            return pending, sharded.new_save_id(after_ns), [text for _, text in calls if text][:1]

        with contextlib.ExitStack() as held:
            pending, save_id, earlier_failures = group.run(announce, name)
            try:
                assert isinstance(state, Mapping)
                _Save(self._folder, pending, save_id, manager, background).run(group, state)
            finally:  # raised last: an earlier failure must not cost this checkpoint too
                if earlier_failures:
                    raise LoggerError(earlier_failures[0])

    def download(
        self, check: Callable[[], str], get_download: Callable[[], Callable[[str], Path]] | None
    ) -> Path:
        """Have the main rank download a checkpoint, and return its path on every rank.

        `check` returns its name or raises. `get_download` is given on the main rank.
        """
        group = GroupExchange.connect(is_main=get_download is not None)
        download: Callable[[str], Path]

        def announce() -> str:
            nonlocal download
            if get_download is not None:
                download = get_download()
            return check()

        name = group.run(announce, lambda names: _require_same("download_remote_ckpt", names))
        if group.size > 1:
            with _shared_scratch(group, self._folder):
                pass  # entering it is the check
        # Relative, because another machine may mount the folder elsewhere.
        return self._folder / group.wait_for_main(lambda: download(name).relative_to(self._folder))

    def finish(self) -> None:
        """Wait for this rank's background save, and raise LoggerError if it failed anywhere."""
        self._background.wait()
        if failure := self._background.take_failure():
            raise failure


class _Save:
    """One rank's part in one named save. `manager` is None off the main rank."""

    def __init__(
        self,
        folder: Path,
        pending: PendingSave,
        save_id: str,
        manager: CheckpointManager | None,
        background: BackgroundSaver,
    ) -> None:
        self._folder, self._pending, self._id = folder, pending, save_id
        self._manager, self._background = manager, background

    def run(self, group: GroupExchange, state: Mapping[str, object]) -> None:
        from sglog.checkpoints.shard_writer import ShardWriter

        with contextlib.ExitStack() as cleanup:
            scratch = cleanup.enter_context(_shared_scratch(group, self._folder))
            self._staging = scratch / "checkpoint"
            writer = ShardWriter(self._staging, self._id, group.is_main, self._pending.blocking)
            self._writer = writer
            writer.accept(
                group.scatter(lambda: writer.plan_own(state, group.size == 1), writer.plan_all)
            )
            if self._pending.blocking:
                self._write(group)
            else:
                self._write_in_background(group, scratch, cleanup)

    def _write_in_background(
        self, group: GroupExchange, scratch: Path, cleanup: contextlib.ExitStack
    ) -> None:
        background = self._background
        files: FileExchange

        def timeout() -> float:
            return _SILENT_SECONDS_WHEN_ABORTING if background.is_aborting else _SILENT_SECONDS

        def snapshot() -> None:
            nonlocal files
            self._writer.snapshot(background.snapshot)
            files = FileExchange(group, scratch, timeout)

        def write() -> None:
            with cleanup_later, files.taking_part():
                self._write(files)

        group.run(snapshot, lambda _: None)
        cleanup_later = cleanup.pop_all()
        # The main rank waits as it closes the run. On the others, Python waits for the thread.
        background.start(self._folder / self._pending.name, write, daemon=group.is_main)

    def _write(self, ranks: Exchange) -> None:
        def write_own() -> tuple[Any, dict[str, tuple[str, int]]]:
            results, paths = self._writer.write()
            return results, sharded.describe_files(paths)

        ranks.run(write_own, self._commit)

    def _commit(self, reports: list[tuple[Any, dict[str, tuple[str, int]]]]) -> None:
        assert self._manager is not None
        pending = self._pending
        self._writer.finish([results for results, _ in reports])
        shards = {name: file for _, files in reports for name, file in files.items()}
        place = pending.axis or DEFAULT_AXIS, pending.step or 0
        save = sharded.seal(self._folder, self._staging, pending.name, self._id, place, shards)

        def move_into_place() -> Encoded:
            sharded.commit(self._folder, self._staging, save)
            meta = {"checkpoint": True, "sharded": True, "state": save.state, "digest": save.id}
            sizes = {"bytes": sum(save.sizes.values()), "mtime_ns": save.saved_ns}
            return Encoded("file", path=save.name, meta={**meta, **sizes})

        self._manager.record(pending, move_into_place, at=save.time)


@contextlib.contextmanager
def _shared_scratch(group: GroupExchange, folder: Path) -> Iterator[Path]:
    """Yield a temporary folder that the main rank makes and removes, once every rank sees it."""

    def make(_: object) -> str:
        name = f"{atomic.TEMPORARY_PREFIX}{uuid.uuid4().hex}"
        (folder / layout.PRIVATE / name).mkdir(parents=True)
        return name

    def require_visible() -> None:
        deadline = time.monotonic() + _VISIBLE_SECONDS
        while not scratch.is_dir():
            if time.monotonic() > deadline:
                raise LoggerError(
                    f"{folder} is not the folder that the main rank writes to. With "
                    "collective=True, checkpoints_dir_path must name the same folder on every "
                    "rank, on a file system that they all share."
                )
            time.sleep(0.1)

    scratch = folder / layout.PRIVATE / group.run(lambda: None, make)
    try:
        group.run(require_visible, lambda _: None)
        yield scratch
    finally:
        if group.is_main:
            shutil.rmtree(scratch, ignore_errors=True)


def _require_same(method: str, names: list[Any]) -> Any:
    """Return the name that every rank has passed."""
    for rank, name in enumerate(names):
        if name != names[0]:
            raise ValueError(
                f"{method}: every rank must name the same checkpoint, but rank 0 names "
                f"{names[0]!r} and rank {rank} names {name!r}"
            )
    return names[0]
