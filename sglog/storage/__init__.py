"""Remote storage: a copy of the run folder in S3, or in another folder."""

from __future__ import annotations

from pathlib import Path

from sglog.storage.folder import FolderStore
from sglog.storage.store import Store


def open_store(location: str, experiment_name: str, run_folder: Path) -> Store | None:
    """The store of one run; None if the run has none. Does not touch the network."""
    if location == "local":
        return None
    if location.startswith("s3://"):
        from sglog.storage.s3 import S3Store

        return S3Store.at(location).child(experiment_name)
    target, source = Path(location, experiment_name).resolve(), run_folder.resolve()
    if target == source:
        return None
    if target.is_relative_to(source) or source.is_relative_to(target):
        raise ValueError(
            f"storage_location: {target} and the run folder {source} lie one inside the other"
        )
    return FolderStore(target)
