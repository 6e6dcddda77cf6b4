"""Finding the runs under a folder, for `read_runs` and for every command that takes several.

As in TensorBoard, a folder with event files is a run even if it lies within another. The exceptions
are the folders that a run makes for itself.
"""

from __future__ import annotations

import dataclasses
import itertools
import os
import re

from sglog._util import LoggerError, describe_error, log
from sglog.format import layout
from sglog.reading import event_folders, identity
from sglog.reading.source import Source
from sglog.storage import in_parallel

_OWN_FOLDERS = (layout.MEDIA, layout.FILES, layout.CHECKPOINTS, layout.WANDB_CLIENT)


@dataclasses.dataclass(frozen=True)
class Found:
    """A folder that looks like a run."""

    path: str
    """Its path from the root of the search, which is "" for the root itself."""
    source: Source
    is_earlier: bool = False
    """Whether it lies under another run's previous/."""
    nested: frozenset[str] = frozenset()
    """The paths from it of the folders whose event files are not its own, such as other runs."""

    @property
    def name(self) -> str:
        """Its path, or the folder's name for the root."""
        return self.path or self.source.parts[-1]


@dataclasses.dataclass(frozen=True)
class _Owner:
    """The nearest run above a folder."""

    path: str
    parts: frozenset[str]
    """Its subfolders whose event files, at any depth, are its own."""


def find_runs(root: Source, with_previous: bool) -> list[Found]:
    """Return the runs at and below `root`, in the natural order of their paths.

    With `with_previous`, that includes the earlier runs under each run's previous/. A folder that
    cannot be read is skipped with a warning. Remote folders are searched in parallel.
    """
    seen: set[str] = set()

    def search(source: Source, path: str, owner: _Owner | None, is_earlier: bool) -> list[Found]:
        place = os.path.realpath(source.folder) if source.folder else source.url
        if place in seen:  # through a link, which can also form a loop
            return []
        seen.add(place)
        is_sglogs = identity.is_sglog_run(source)
        is_run = is_sglogs or _is_tensorboard_run(source, path, owner)
        if is_run:
            owner = _Owner(path, frozenset() if is_sglogs else event_folders.phases(source))
        skipped = (*_OWN_FOLDERS, *(() if with_previous else (layout.PREVIOUS,)))
        children = {n: source.child(n) for n in source.folders if not (is_run and n in skipped)}

        def search_child(name: str) -> list[Found]:
            child, below = children[name], f"{path}/{name}" if path else name
            try:
                if is_run and name == layout.PREVIOUS:
                    return search(child, below, None, True)
                return search(child, below, owner, is_earlier)
            except (OSError, LoggerError) as error:
                log.warning("sglog: skipped %s (%s)", child.url, describe_error(error))
                return []

        names = sorted(children, key=lambda name: (children[name].is_link, natural_sort_key(name)))
        # On a disk the order matters: a folder must be found before the links to it.
        each = map(search_child, names) if source.folder else in_parallel(search_child, names)
        runs = list(itertools.chain.from_iterable(each))
        if is_run:
            nested = {*_OWN_FOLDERS, layout.PREVIOUS, *(_from(path, run.path) for run in runs)}
            runs.insert(0, Found(path, source, is_earlier, frozenset(nested)))
        return runs

    return sorted(search(root, "", None, False), key=lambda run: natural_sort_key(run.path))


def _is_tensorboard_run(source: Source, path: str, owner: _Owner | None) -> bool:
    """Whether a folder has event files that are not just a part of the run above it."""
    if owner is None:
        return event_folders.is_tensorboard_run(source)
    within = _from(owner.path, path)
    return (
        within.partition("/")[0] not in owner.parts
        and event_folders.is_tensorboard_run(source)
        and not event_folders.is_made_by_a_call(source, within)
    )


def _from(start: str, path: str) -> str:
    return path.removeprefix(f"{start}/")


def natural_sort_key(name: str) -> str:
    """Return a key that sorts version_2 before version_10, and still lr0.15 before lr0.2."""
    return re.sub(r"(?<![.\d])\d+", lambda number: number[0].zfill(20), name)
