"""Finding a checkpoint's latest copy, in the run folder, in storage or in a backend.

`download_remote_ckpt` comes here for every form of checkpoint and from every process, so that the
rules against resuming from the wrong weights exist once.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

from sglog._util import (
    ErrorReporter,
    LoggerError,
    MissingFileError,
    describe_error,
)
from sglog.checkpoints import (
    BaseCheckpoint,
    CheckpointInventory,
    LocalCopy,
    ShardedCheckpoint,
    sharded,
)
from sglog.format import Index, Manifest, layout
from sglog.sync.fetch import CheckpointFetch
from sglog.sync.remote_copies import RemoteCopy


class Downloader:
    """Returns the local path of a checkpoint, once no remote copy is known to be newer."""

    def __init__(
        self,
        folder: Path,
        manifest: Manifest | None,
        index: Index,
        reporter: ErrorReporter,
        remotes: Sequence[RemoteCopy] = (),
        opened_ns: float = math.inf,
    ) -> None:
        """`remotes` are asked in order. What was saved since `opened_ns` is this launch's own."""
        self._folder, self._reporter = folder, reporter
        self._inventory = CheckpointInventory(folder, index)
        self._recorded = {*dict(index.checkpoints), *dict(index.files)}
        self._remotes, self._opened_ns = remotes, opened_ns
        self._earlier_run_ns = manifest.earlier_run_ns if manifest else 0
        self._is_resumed = manifest is not None and manifest.launches[-1].resumed

    def download(self, name: str) -> Path:
        """Find a checkpoint by its tag, or a file or folder by its name in the run folder.

        Raises:
            MissingFileError: The run has no such thing.
            LoggerError: There is no good local copy, and a remote one could not be asked for. Or
                the only copy is damaged.
        """
        path = Path(name)
        is_inside = path.is_relative_to(self._folder)
        name = path.relative_to(self._folder).as_posix() if is_inside else name.rstrip("/")
        candidates = list(self._inventory.candidates(name))
        for checkpoint in candidates:
            if self._bring_up_to_date(checkpoint):
                return checkpoint.path
        if stale := next(filter(_is_present, candidates), None):
            raise MissingFileError(f"{stale.path} is from an earlier run that was set aside")
        if candidates[-1].is_folder and not layout.is_checkpoint(name):
            problem = f"no checkpoint, file or whole folder named {name!r}"
        else:
            places = [str(self._folder), *(remote.name for remote in self._remotes)]
            problem = f"no {candidates[0].name} in {' or '.join(places)}"
        raise MissingFileError(f"this run has {problem}")

    def _bring_up_to_date(self, checkpoint: BaseCheckpoint) -> bool:
        """Return whether the run folder then holds a copy to go on with."""
        local = checkpoint.local_copy(self._earlier_run_ns)
        if local.is_final or local.saved_ns >= self._opened_ns:
            return True
        damage = None if local.saved_ns else checkpoint.is_damaged()
        if self._fetch_from_first(checkpoint, local, damage) or local.saved_ns:
            return True
        # A new run may start from the weights of one that was set aside. A resumed one must not.
        if self._is_resumed and not (damage and self._is_this_runs(checkpoint)):
            return False
        if damage:  # not "missing": the caller would start training anew
            raise LoggerError(f"{checkpoint.path} is damaged ({damage}), and has no other copy")
        if (is_present := _is_present(checkpoint)) and not self._is_this_runs(checkpoint):
            message = f"{checkpoint.path} is from before this run, which is new since resumed=False"
            self._reporter.warn(f"earlier {checkpoint.name}", message)
        return is_present

    def _is_this_runs(self, checkpoint: BaseCheckpoint) -> bool:
        return checkpoint.is_folder or checkpoint.path.stat().st_mtime_ns > self._earlier_run_ns

    def _fetch_from_first(
        self, checkpoint: BaseCheckpoint, local: LocalCopy, damage: str | None
    ) -> bool:
        """Replace the local copy by the first remote one that is later, if there is one."""
        name, failures = checkpoint.name, []
        for remote in self._remotes:
            if remote.is_followed and not layout.containing(name, self._recorded):
                continue  # the job may not reach it, and must not fail for that
            try:
                if CheckpointFetch(checkpoint, local, damage, remote, self._reporter).run():
                    names = layout.file_names(self._folder, checkpoint.path)
                    if isinstance(checkpoint, ShardedCheckpoint):
                        names.append(checkpoint.last_file)
                    remote.on_fetched(names)
                    return True
            except Exception as error:  # each store and backend has exceptions of its own
                failures.append(f"{remote.name}: {describe_error(error)}")
        if failures and not local.is_latest:  # not "missing": the caller would start training anew
            problem = f"could not download {name} ({'; '.join(failures)})"
            raise LoggerError(
                problem + (f", and the local one is damaged ({damage})" if damage else "")
            )
        if failures:
            message = f"using the local {name}, without knowing if there is a newer one"
            self._reporter.warn(f"download {name}", f"{message} ({failures[0]})")
        return False


def _is_present(checkpoint: BaseCheckpoint) -> bool:
    """Whether a checkpoint that is written atomically is in the run folder, whichever run's."""
    if isinstance(checkpoint, ShardedCheckpoint):
        return sharded.modified_ns(checkpoint.path) > 0
    return not checkpoint.is_folder and checkpoint.path.is_file()
