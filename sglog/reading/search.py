"""Finding the runs under a folder."""

from __future__ import annotations

import itertools
import os
import re

from sglog._util import describe_error, log
from sglog.format import layout
from sglog.reading import event_reader, identity
from sglog.reading.source import Source
from sglog.storage import in_parallel

_PARTS_OF_A_RUN = (layout.MEDIA, layout.FILES, layout.CHECKPOINTS, layout.WANDB_CLIENT)


def find_runs(root: Source, with_previous: bool) -> list[tuple[str, Source]]:
    """Return each folder that looks like a run, with its path from `root` ("" for `root`).

    With `with_previous`, that includes the earlier runs under each run's previous/. Remote folders
    are searched in parallel.
    """
    seen: set[str] = set()

    def search(source: Source, path: str, is_in_a_run: bool) -> list[tuple[str, Source]]:
        place = os.path.realpath(source.folder) if source.folder else source.url
        if place in seen:  # through a link, which can also form a loop
            return []
        seen.add(place)
        # Event files below a run are part of it, but `sweep/3` in `sweep` is a run of its own.
        is_run = identity.is_sglog_run(source) or (
            not is_in_a_run and event_reader.is_tensorboard_run(source)
        )
        skipped = (*_PARTS_OF_A_RUN, *(() if with_previous else (layout.PREVIOUS,)))
        children = {n: source.child(n) for n in source.folders if not (is_run and n in skipped)}

        def search_child(name: str) -> list[tuple[str, Source]]:
            is_part = name != layout.PREVIOUS if is_run else is_in_a_run
            try:
                return search(children[name], f"{path}/{name}" if path else name, is_part)
            except OSError as error:
                log.warning("sglog: skipped %s (%s)", children[name].url, describe_error(error))
                return []

        names = sorted(children, key=lambda name: (children[name].is_link, natural_sort_key(name)))
        # On a disk the order matters: a folder must be found before the links to it.
        below = map(search_child, names) if source.folder else in_parallel(search_child, names)
        return [*([(path, source)] if is_run else []), *itertools.chain.from_iterable(below)]

    return search(root, "", False)


def natural_sort_key(name: str) -> str:
    """Return a key that sorts version_2 before version_10, and still lr0.15 before lr0.2."""
    return re.sub(r"(?<![.\d])\d+", lambda number: number[0].zfill(20), name)
