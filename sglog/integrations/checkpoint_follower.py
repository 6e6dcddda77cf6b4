"""Keeping the run in step with the checkpoints that a trainer writes and deletes by itself."""

from __future__ import annotations

import os
import time
from dataclasses import dataclass
from pathlib import Path

from sglog._util import ErrorReporter, describe_error
from sglog.checkpoints import BringIn, Entry, folders, trainer_checkpoints
from sglog.loggers import BaseLogger
from sglog.values import Encoded

TRANSFORMERS = "transformers"  # its name as a saver in the catalogue


@dataclass
class _Followed:
    entry: Entry
    name: str | None = None  # in the run folder; None until the trainer has written it
    state: str | None = None  # of the source, when it was last brought in


class CheckpointFollower:
    """For the main rank only, and one at a time: it is the catalogue's only writer."""

    def __init__(self, logger: BaseLogger, bring_in: BringIn = trainer_checkpoints.link) -> None:
        self._logger, self._folder = logger, Path(logger.local_dir())
        self._bring_in = bring_in
        self._trouble = ErrorReporter()
        self._catalogue = trainer_checkpoints.read(self._folder)
        self._followed: dict[Path, _Followed] = {}
        # One that was saved on another machine is absent here, but has not been rotated out.
        for name, entry in self._catalogue.items():
            source = Path(entry.source or self._folder / name)
            if not entry.removed and source.exists():
                self._followed.setdefault(source, _Followed(entry, name, folders.state(source)))

    def add(
        self,
        path: str | Path,
        saver: str,
        *,
        rotates: bool = False,
        resumable: bool = True,
        best: str | Path | None = None,
    ) -> None:
        """Follow a checkpoint from the next `catch_up` on. `best` is its saver's best so far.

        Unless the saver `rotates`, one that vanishes was deleted by hand, and stays stored.
        """
        entry = Entry(time.time(), saver, rotates, resumable)
        followed = self._followed.setdefault(_absolute(path), _Followed(entry))
        followed.entry = entry
        best = _absolute(best) if best else None
        for source, other in self._followed.items():
            if other.entry.saver == saver:
                other.entry.best = source == best

    def add_unannounced(self, output_dir: str | Path, since: float, rotates: bool) -> None:
        """transformers calls no callback for the checkpoint that it saves on SIGTERM."""
        saves = Path(output_dir).glob("checkpoint-*/trainer_state.json")  # written last
        best = next((path for path, item in self._followed.items() if item.entry.best), None)
        for saved, path in sorted((state.stat().st_mtime, state.parent) for state in saves):
            is_whole = not (path / "checkpoint-is-incomplete.txt").exists()
            if saved > since and is_whole and _absolute(path) not in self._followed:
                self.add(path, TRANSFORMERS, rotates=rotates, best=best)

    def bring_back_best(self, path: str) -> None:
        """On a new machine, put the best checkpoint where the trainer remembers it."""
        target = _absolute(path)
        for name, entry in self._catalogue.items():
            copy = self._folder / name
            if entry.best and copy.name == target.name and not target.exists() and copy.exists():
                try:
                    trainer_checkpoints.link(copy, target)
                except OSError as error:
                    self._trouble.warn(
                        "best", f"{target} could not be restored ({describe_error(error)})."
                    )
                else:
                    self._followed[target] = _Followed(entry, name, folders.state(target))

    def catch_up(self) -> None:
        """Record what is new or changed, then what is gone. Asynchronous saves appear late."""
        is_changed = False
        for source in sorted(self._followed, key=lambda source: not source.exists()):
            try:
                is_changed |= self._adopt(source) if source.exists() else self._release(source)
            except OSError as error:
                self._trouble.warn(
                    "follow", f"{source} could not be added ({describe_error(error)})."
                )
        if is_changed:
            self._logger.upload()

    def _adopt(self, source: Path) -> bool:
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

    def _release(self, source: Path) -> bool:
        """Only rotation counts: a trainer never deletes its best, or its newest."""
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
        self._logger._session().add(name, record)


def _absolute(path: str | Path) -> Path:
    return Path(os.path.abspath(path))
