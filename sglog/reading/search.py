"""Finding the runs under a folder."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from sglog._util import describe_error, log
from sglog.format import layout
from sglog.reading import event_reader, identity
from sglog.reading.source import Source

_PARTS_OF_A_RUN = (layout.MEDIA, layout.FILES, layout.CHECKPOINTS, layout.WANDB_CLIENT)


def find_runs(root: Source, with_previous: bool) -> Iterator[tuple[str, Source]]:
    """Yield each folder that looks like a run, with its path from `root` ("" for `root`).

    With `with_previous`, that includes the earlier runs under each run's previous/.
    """
    seen: set[str] = set()

    def search(source: Source, path: str, is_in_a_run: bool) -> Iterator[tuple[str, Source]]:
        place = os.path.realpath(source.folder) if source.folder else source.url
        if place in seen:  # through a link, which can also form a loop
            return
        seen.add(place)
        # Event files below a run are part of it, but `sweep/3` in `sweep` is a run of its own.
        is_run = identity.is_sglog_run(source) or (
            not is_in_a_run and event_reader.is_tensorboard_run(source)
        )
        if is_run:
            yield path, source
        children = {name: source.child(name) for name in source.folders}
        for name in sorted(
            children, key=lambda name: (children[name].is_link, natural_sort_key(name))
        ):
            is_previous = is_run and name == layout.PREVIOUS
            if (is_run and name in _PARTS_OF_A_RUN) or (is_previous and not with_previous):
                continue
            below, is_part = f"{path}/{name}" if path else name, is_run or is_in_a_run
            try:
                yield from search(children[name], below, is_part and not is_previous)
            except OSError as error:
                log.warning("sglog: skipped %s (%s)", children[name].url, describe_error(error))

    return search(root, "", False)


def natural_sort_key(name: str) -> str:
    """Return a key that sorts version_2 before version_10, and still lr0.15 before lr0.2."""
    return re.sub(r"(?<![.\d])\d+", lambda number: number[0].zfill(20), name)
