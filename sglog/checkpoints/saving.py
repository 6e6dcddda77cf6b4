"""Writing one checkpoint file with `torch.save`, atomically."""

from __future__ import annotations

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

from sglog._util import atomic
from sglog.checkpoints import fingerprint
from sglog.format import layout
from sglog.values import Encoded

# Each held version keeps a replaced checkpoint on the disk, so an outage must not add up.
_MAX_HELD_VERSIONS = 8


def save(folder: Path, name: str, state: object, hold_version: bool) -> Encoded:
    """Write `state` to `name`. If this fails, the file that was there stays whole.

    Returns the payload of its record. With `hold_version`, a hard link keeps this save readable
    at `meta["version"]` after the next one has replaced it.
    """
    path = folder / name
    _write(path, state)
    meta = fingerprint.describe(path)
    if hold_version:
        version = f"{layout.VERSIONS}/{uuid.uuid4().hex}"
        with contextlib.suppress(OSError):  # no hard links here: the file itself has to do
            (folder / layout.VERSIONS).mkdir(parents=True, exist_ok=True)
            if len(os.listdir(folder / layout.VERSIONS)) < _MAX_HELD_VERSIONS:
                os.link(path, folder / version)
                meta["version"] = version
    return Encoded("checkpoint", path=name, meta=meta)


def _write(path: Path, state: object) -> None:
    import torch

    from sglog.checkpoints.shard_guard import CHECKING_PICKLE
    from sglog.checkpoints.snapshot import portable

    with atomic.replacing(path) as file, unwrapping_disk_errors():
        torch.save(portable(state), file, pickle_module=CHECKING_PICKLE)


@contextlib.contextmanager
def unwrapping_disk_errors() -> Iterator[None]:
    """Raise the OSError of a full disk, which `torch.save` reports as "unexpected pos"."""
    try:
        yield
    except RuntimeError as error:
        if isinstance(error.__context__, OSError):
            raise error.__context__ from None
        raise
