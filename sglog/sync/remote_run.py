"""The run that a store already holds: continuing it, or setting it aside."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

from sglog._util import LoggerError, describe_error, log, safe_join
from sglog.format import Manifest, layout, unnamed_label
from sglog.storage import Store, version_of
from sglog.sync.ledger import Ledger


def restore(store: Store, folder: Path) -> list[str]:
    """Fetch the history that `folder` lacks, and if there was any, name the stored checkpoints."""
    local = Manifest.read(folder)
    if local is None and _holds_another_loggers_run(folder):
        return []  # the run in the folder comes first, and the stored one is not that run
    try:
        data = store.read(layout.MANIFEST)
        remote = None if data is None else Manifest.parse(data, f"{store.url}/{layout.MANIFEST}")
        if remote is None or (local and not remote.launches_unknown_to(local)):
            return []
        sizes = _own_files(store)
        _fetch_history(store, folder, sizes)
        remote.launches.extend(local.launches_unknown_to(remote) if local else ())
        remote.launches.sort(key=lambda launch: launch.started)
        remote.write(folder)  # last: until it is there, the next launch starts the restore again
        return list(filter(layout.is_checkpoint, sizes))
    except Exception as error:
        if local is not None:
            return []  # the run in the folder comes first, and the uploader reports an outage
        if isinstance(error, LoggerError):
            raise
        raise LoggerError(
            f"resumed=True, but {folder} holds no run and {store.url} cannot be read to tell "
            f"whether there is one ({describe_error(error)})"
        ) from error


def _holds_another_loggers_run(folder: Path) -> bool:
    names = os.listdir(folder)
    return any(map(layout.is_checkpoint, names)) and any(map(layout.is_foreign_event_file, names))


def _fetch_history(store: Store, folder: Path, sizes: dict[str, int]) -> None:
    ledger = Ledger(folder, store.url)
    (folder / layout.INDEX).unlink(missing_ok=True)
    for name, size in sizes.items():
        if layout.is_history(name) and name != layout.MANIFEST:
            path = safe_join(folder, name)
            is_rewritten = layout.is_identity(name) or name == layout.CONFIG
            if is_rewritten or not path.exists() or path.stat().st_size < size:
                store.download(name, path, durable=not name.startswith(f"{layout.MEDIA}/"))
                ledger.versions[name] = version_of(path.stat())
    ledger.save()


def read_manifest(store: Store) -> Manifest | None:
    """The run in the store. None if there is no run.json, or none that can be read."""
    data = store.read(layout.MANIFEST)
    try:
        return None if data is None else Manifest.parse(data, store.url)
    except LoggerError:
        return None


def is_own(remote: Manifest | None, manifest: Manifest) -> bool:
    """Whether a store's files are this run's. One that began by resuming adopts nameless files."""
    return remote.id == manifest.id if remote else manifest.launches[0].resumed


def set_aside(store: Store, earlier: Manifest | None, on_moved: Callable[[], None]) -> None:
    """Move what the store holds under previous/. An interrupted call can be repeated."""
    names = sorted(_own_files(store), key=lambda name: name == layout.MANIFEST)
    if earlier is None:  # it may be no run at all, but a folder of the user's
        names = [name for name in names if layout.is_history(name) or layout.is_checkpoint(name)]
    target = f"{layout.PREVIOUS}/{earlier.label if earlier else unnamed_label()}"
    for name in names:
        store.copy(name, f"{target}/{name}")
        store.delete(name)
        on_moved()
    if names:
        log.warning("sglog: the earlier run in remote storage is now in %s/%s", store.url, target)


def _own_files(store: Store) -> dict[str, int]:
    """Without earlier runs, and without runs such as `sweep/3` in the store of `sweep`."""
    sizes = {name: file.size for name, file in store.files().items()}
    nested = [f"{os.path.dirname(name)}/" for name in sizes if name.endswith(f"/{layout.MANIFEST}")]
    foreign = (f"{layout.PREVIOUS}/", *nested)
    return {name: size for name, size in sizes.items() if not name.startswith(foreign)}
