"""The run that a store already holds: continuing it, or setting it aside."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

from sglog.errors import LoggerError
from sglog.records import inside
from sglog.run import atomic, layout, previous
from sglog.run.manifest import Manifest
from sglog.storage.ledger import Ledger, version_of
from sglog.storage.store import Store
from sglog.trouble import log, reason


def restore(store: Store, folder: Path) -> None:
    """Fetch the history that `folder` lacks. Checkpoints come only on request."""
    local = Manifest.read(folder)
    try:
        data = store.read(layout.MANIFEST)
        remote = None if data is None else Manifest.parse(data, f"{store.url}/{layout.MANIFEST}")
        if remote and (local is None or remote.is_ahead_of(local)):
            _fetch_history(store, folder, overtaken=local is not None)
    except Exception as error:
        if local is not None:
            return  # the run in the folder comes first, and the uploader reports an outage
        if isinstance(error, LoggerError):
            raise
        raise LoggerError(
            f"resumed=True, but {folder} holds no run and {store.url} cannot be read to tell "
            f"whether there is one ({reason(error)})"
        ) from error


def _fetch_history(store: Store, folder: Path, overtaken: bool) -> None:
    ledger = Ledger(folder, store.url)
    sizes = _own_files(store)
    # run.json last: until it is there, the next launch starts the restore again.
    for name in sorted(sizes, key=lambda name: name == layout.MANIFEST):
        if layout.is_history(name):
            path = inside(folder, name)
            is_replaced = name in (layout.MANIFEST, layout.CONFIG)
            if is_replaced or not path.exists() or path.stat().st_size < sizes[name]:
                fetch(store, name, path)
                ledger.versions[name] = version_of(path.stat())
        elif overtaken and layout.is_checkpoint(name) and (folder / name).exists():
            # It is from before the run moved on elsewhere, and must not replace a later one.
            ledger.versions[name] = version_of((folder / name).stat())
    (folder / layout.INDEX).unlink(missing_ok=True)
    ledger.save()


def fetch(store: Store, name: str, path: Path) -> None:
    with atomic.replacing(path, durable=not name.startswith(f"{layout.MEDIA}/")) as file:
        store.get(name, file)


def holder(store: Store) -> Manifest | None:
    """The run in the store. None if there is no run.json, or none that can be read."""
    data = store.read(layout.MANIFEST)
    try:
        return None if data is None else Manifest.parse(data, store.url)
    except LoggerError:
        return None


def set_aside(store: Store, earlier: Manifest | None, on_moved: Callable[[], None]) -> None:
    """Move what the store holds under previous/. An interrupted call can be repeated."""
    names = sorted(_own_files(store), key=lambda name: name == layout.MANIFEST)
    target = f"{layout.PREVIOUS}/{earlier.label if earlier else previous.unnamed_label()}"
    for name in names:
        store.move(name, f"{target}/{name}")
        on_moved()
    if names:
        log.warning("sglog: the earlier run in remote storage is now in %s/%s", store.url, target)


def _own_files(store: Store) -> dict[str, int]:
    """Without earlier runs, and without runs such as `sweep/3` in the store of `sweep`."""
    sizes = store.sizes()
    nested = [f"{os.path.dirname(name)}/" for name in sizes if name.endswith(f"/{layout.MANIFEST}")]
    foreign = (f"{layout.PREVIOUS}/", *nested)
    return {name: size for name, size in sizes.items() if not name.startswith(foreign)}
