"""`CheckpointFollower`: keeps a run in step with the checkpoints that its trainer manages."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sglog import _compat
from sglog._util import describe_error
from sglog.checkpoints import Entry, attachments, folders, trainer_checkpoints
from sglog.integrations.base import Integration, append_record
from sglog.loggers import BaseLogger
from sglog.values import Encoded

_CopyFn = Callable[[Path, Path], None]
_PICKLE_VERSION = 2  # the first release wrote no version


@dataclass
class _Followed:
    """One checkpoint of the trainer's, and what the run last saw of it."""

    entry: Entry
    name: str | None = None  # in the run folder; None until the trainer has written it
    state: str | None = None  # of the source, when it was last brought in


class CheckpointFollower:
    """Adds the checkpoints that a trainer writes and deletes by itself to a run.

    They are then uploaded, deleted from storage as the trainer rotates them, and found by
    `latest_checkpoint`. Off the main rank, the methods do nothing.

    Make a new follower whenever training starts, and use one at a time: it reads the run's
    catalogue of such checkpoints once, and from then on is its only writer. An unpickled follower
    reads the catalogue again.

    Args:
        logger: The logger of the run.
        copy: How a checkpoint from outside the run folder gets into it. False makes hard links
            where it can. True copies, which a trainer needs if it rewrites its files in place.
            A function `copy(source, target)` must replace `target` atomically, or raise `OSError`.

    Raises:
        TypeError: If `logger` is not an sglog logger.
    """

    def __init__(self, logger: BaseLogger, *, copy: bool | _CopyFn = False) -> None:
        self._start(Integration(logger), Path(logger.local_dir()), copy)

    def _start(self, integration: Integration, folder: Path, copy: bool | _CopyFn) -> None:
        self._integration, self._folder, self._copy = integration, folder, copy
        self._catalogue = trainer_checkpoints.read(folder)
        self._followed: dict[Path, _Followed] = {}
        # One that was saved on another machine is absent here, but has not been rotated out.
        for name, entry in self._catalogue.items():
            source = Path(entry.source or folder / name)
            if not entry.removed and os.path.exists(source):
                self._followed.setdefault(source, _Followed(entry, name, folders.state(source)))

    def add(
        self,
        path: str | os.PathLike[str],
        saver: str,
        *,
        rotates: bool = False,
        resumable: bool = True,
        best: str | os.PathLike[str] | None = None,
    ) -> None:
        """Follow a checkpoint from the next `catch_up` on.

        Args:
            path: The file or folder, where the trainer keeps it. It need not exist yet.
            saver: A name for the series that it belongs to, the same at every launch. Only a
                later checkpoint of the same saver can take its place in storage.
            rotates: Whether the saver deletes its older checkpoints. If not, one that vanishes
                was deleted by hand, and stays stored.
            resumable: Whether `latest_checkpoint` may return it. False for weights alone.
            best: The path of this saver's best checkpoint so far, if it has one. That one stays
                stored, and `latest_checkpoint` fetches it too.
        """
        if not self._integration.is_main_rank():
            return
        entry = Entry(time.time(), saver, rotates, resumable)
        followed = self._followed.setdefault(_absolute(path), _Followed(entry))
        followed.entry = entry
        best = _absolute(best) if best else None
        for source, other in self._followed.items():
            if other.entry.saver == saver:
                other.entry.best = source == best

    def catch_up(self) -> None:
        """Record what is new or changed, then what is gone, and start an upload if anything was.

        Call it after each save, and again when training ends: an asynchronous save appears late.
        A checkpoint that cannot be read gives one warning, and is tried again at the next call.
        """
        if not self._integration.is_main_rank():
            return
        is_changed = False
        for source in sorted(self._followed, key=lambda source: not source.exists()):
            try:
                is_changed |= self._adopt(source) if source.exists() else self._release(source)
            except OSError as error:
                message = f"{source} could not be added ({describe_error(error)})."
                self._integration.warn_once("follow", message)
        if is_changed:
            self._integration.logger.upload()

    def restore_best(self, path: str | os.PathLike[str]) -> None:
        """On a new machine, put the best checkpoint back where the trainer remembers it.

        It takes the one that `latest_checkpoint` has fetched, if that has the same file name.

        Args:
            path: Where the trainer will look for it. Nothing happens if that exists.
        """
        if not self._integration.is_main_rank():
            return
        target = _absolute(path)
        for name, entry in self._catalogue.items():
            copy = self._folder / name
            if entry.best and copy.name == target.name and not target.exists() and copy.exists():
                try:
                    trainer_checkpoints.link(copy, target)
                except OSError as error:
                    message = f"{target} could not be restored ({describe_error(error)})."
                    self._integration.warn_once("best", message)
                else:
                    self._followed[target] = _Followed(entry, name, folders.state(target))

    @property
    def best(self) -> Path | None:
        """The absolute path of a followed checkpoint that is its saver's best, if there is one."""
        return next((path for path, item in self._followed.items() if item.entry.best), None)

    def __contains__(self, path: str | os.PathLike[str]) -> bool:
        """Return whether the checkpoint at `path` is followed, also from an earlier launch."""
        return _absolute(path) in self._followed

    def __getstate__(self) -> dict[str, Any]:
        return {
            "version": _PICKLE_VERSION,
            "logger": self._integration.logger,
            "folder": str(self._folder),
            "copy": self._copy,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = state if "version" in state else _compat.upgrade_checkpoint_follower(state)
        self._start(Integration(state["logger"]), Path(state["folder"]), state["copy"])

    def _adopt(self, source: Path) -> bool:
        """Bring a checkpoint into the run if it is new or changed, and return whether it was."""
        followed, state = self._followed[source], folders.state(source)
        if state == followed.state or folders.is_unfinished(source):
            return False
        name = followed.name or trainer_checkpoints.name_for(self._folder, source, self._catalogue)
        entry = trainer_checkpoints.adopt(
            self._folder, name, source, followed.entry, self._bring_in
        )
        meta = {"checkpoint": True, **({"source": entry.source} if entry.source else {})}
        self._record(name, entry, Encoded("file", path=name, meta=meta))
        followed.entry, followed.name, followed.state = entry, name, state
        return True

    def _bring_in(self, source: Path, target: Path) -> None:
        if callable(self._copy):
            self._copy(source, target)
        elif self._copy:
            copy_atomically(source, target)
        else:
            trainer_checkpoints.link(source, target)

    def _release(self, source: Path) -> bool:
        """Remove a vanished checkpoint if it was rotated out, and return whether it was.

        A trainer never rotates out its best, or its newest.
        """
        name, entry = self._followed[source].name, self._followed[source].entry
        peers = (other for other in self._catalogue.values() if other.saver == entry.saver)
        has_successor = any(other.time > entry.time for other in peers)
        if name is None or not entry.rotates or entry.best or not has_successor:
            return False
        trainer_checkpoints.release(self._folder, name)
        entry.removed = True
        entry.sizes = {} if entry.is_folder else entry.sizes
        self._record(name, entry, Encoded("removal"))
        del self._followed[source]
        return True

    def _record(self, name: str, entry: Entry, record: Encoded) -> None:
        self._catalogue[name] = entry
        trainer_checkpoints.write(self._folder, self._catalogue)
        append_record(self._integration.logger, name, record)


def copy_atomically(source: Path, target: Path) -> None:
    """Copy a file or a folder, so that each file of `target` is either whole or absent."""
    attachments.bring_in(source, target, link=False)


def _absolute(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.abspath(path))
