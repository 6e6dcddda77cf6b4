"""The files that a store keeps for its own use, beside those that it is given."""

from __future__ import annotations

import posixpath
from collections.abc import Collection

from sglog._util import TEMPORARY_PREFIX
from sglog.format import layout

UPLOAD_MARKERS = f"{layout.PRIVATE}/unfinished_uploads"

temporaries_in_use: set[str] = set()
"""The last parts of the names of the temporary files that this process is writing."""


def is_bookkeeping(name: str) -> bool:
    """Return whether a file is one of these, and so is left out of a store's `files`."""
    folders = (f"/{UPLOAD_MARKERS}/", f"/{layout.SAVE_TIMES}/")
    return TEMPORARY_PREFIX in name or any(folder in f"/{name}" for folder in folders)


def time_note(name: str) -> str:
    """Return the name of the file that notes when `name` was saved, if the store cannot.

    By the time of its upload, an older checkpoint could pass for newer than the local one.
    """
    return f"{layout.SAVE_TIMES}/{layout.slug(name)}.json"


def leftovers(names: Collection[str]) -> list[str]:
    """Return the temporary files among all of a store's that a killed process has left.

    Those of another run, such as `sweep/3` in the store of `sweep`, may still be in use.
    """
    manifests = (name for name in names if name.endswith(f"/{layout.MANIFEST}"))
    runs = {posixpath.dirname(name) for name in manifests}
    nested = {run for run in runs if posixpath.dirname(run) != layout.PREVIOUS}
    return [
        name
        for name in names
        if (last := posixpath.basename(name)).startswith(TEMPORARY_PREFIX)
        if last not in temporaries_in_use and not layout.containing(name, nested)
    ]
