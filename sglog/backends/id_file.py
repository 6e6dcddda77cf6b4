"""The id file: an empty file whose name says which of a service's runs a run folder goes to.

Its name is a prefix from `layout`, such as "wandb_id.", and the id. `layout.is_identity` must know
the prefix, so that the file goes to storage and comes back with the run.
"""

from __future__ import annotations

import contextlib
from pathlib import Path


def read_ids(folder: Path, prefix: str) -> list[str]:
    """Return the ids in the folder's id files. There are several only if a user has added one."""
    return sorted(path.name.removeprefix(prefix) for path in folder.glob(f"{prefix}?*"))


def write_id(folder: Path, prefix: str, run_id: str) -> None:
    """Make the id file of `run_id`, and delete the others with that prefix."""
    with contextlib.suppress(OSError):  # the writer reports a full disk
        if not (path := folder / f"{prefix}{run_id}").exists():
            path.touch()
        for other in set(read_ids(folder, prefix)) - {run_id}:
            (folder / f"{prefix}{other}").unlink()
