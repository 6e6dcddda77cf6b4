"""The steps of `torch.distributed.checkpoint.save`, one by one and without its collectives.

`dcp.save` plans, writes and finishes in one call on one process group. Taken apart, the planning
can stay on the training thread, and the writing needs no group at all.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from torch.distributed.checkpoint.default_planner import DefaultSavePlanner
from torch.distributed.checkpoint.filesystem import FileSystemWriter
from torch.distributed.checkpoint.metadata import Metadata
from torch.distributed.checkpoint.planner import SavePlan, WriteItem
from torch.distributed.checkpoint.stateful import Stateful
from torch.distributed.checkpoint.storage import WriteResult

from sglog.checkpoints.saving import unwrapping_disk_errors
from sglog.checkpoints.shard_guard import refuse_shard


class _SnapshotPlanner(DefaultSavePlanner):
    """Hands out copies of the planned items, once it has been given some."""

    copies: dict[object, Any] | None = None

    def resolve_data(self, write_item: WriteItem) -> Any:
        if self.copies is None:
            return super().resolve_data(write_item)
        return self.copies[write_item.index]


class ShardWriter:
    """One rank's part in one save. `plan_all` and `finish` are for the main rank alone."""

    def __init__(self, folder: Path, save_id: str, is_main: bool, is_blocking: bool) -> None:
        self._folder, self._save_id, self._is_main = folder, save_id, is_main
        self._planner = _SnapshotPlanner()
        # Copying ahead uses a CUDA stream, which on a new thread would claim memory on GPU 0.
        options: dict[str, Any] = {} if is_blocking else {"per_thread_copy_ahead": 0}
        self._storage = FileSystemWriter(folder, **options)
        self._metadata = Metadata({})
        self._plan = SavePlan([])
        self._prefix = ""

    def plan_own(self, state: Mapping[str, object], is_alone: bool) -> SavePlan:
        """Return what this rank could write. As in `dcp.save`, a module stands for its state."""
        resolved = {k: v.state_dict() if isinstance(v, Stateful) else v for k, v in state.items()}
        self._planner.set_up_planner(resolved, is_coordinator=self._is_main)
        for value in self._planner.state_dict.values() if is_alone else ():
            refuse_shard(value)  # torch checks that the shards add up only if there are several
        self._storage.set_up_storage_writer(self._is_main)
        return self._storage.prepare_local_plan(self._planner.create_local_plan())

    def plan_all(self, plans: list[SavePlan]) -> list[SavePlan]:
        """Return what each rank is to write, so that a value that several hold is written once."""
        plans, self._metadata = self._planner.create_global_plan(plans)
        return self._storage.prepare_global_plan(plans)

    def accept(self, plan: SavePlan) -> None:
        """Take this rank's part of `plan_all`, and put the save's id before its files' names."""
        self._prefix = f"{self._save_id}{plan.storage_data.prefix}"
        naming = dataclasses.replace(plan.storage_data, prefix=self._prefix)
        self._plan = self._planner.finish_plan(dataclasses.replace(plan, storage_data=naming))

    def snapshot(self, copy: Callable[[Any], Any]) -> None:
        """Replace what this rank is to write by copies, which training cannot change."""
        items = {item.index: self._planner.resolve_data(item) for item in self._plan.items}
        self._planner.copies, self._planner.state_dict = copy(items), {}

    def write(self) -> tuple[list[WriteResult], list[Path]]:
        """Write this rank's shards. Returns what `finish` needs of them, and their files."""
        with unwrapping_disk_errors():
            results = self._storage.write_data(self._plan, self._planner).wait()
        return results, sorted(self._folder.glob(f"{self._prefix}*"))

    def finish(self, results: list[list[WriteResult]]) -> None:
        """Write `.metadata`, given every rank's results."""
        self._storage.finish(self._metadata, results)
