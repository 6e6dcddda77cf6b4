"""Stores, such as S3 or a mounted folder. They move bytes, and know nothing of runs."""

from sglog.storage.folder import FolderStore
from sglog.storage.frozen_file import FileChangedError, FrozenFile, Version, version_of
from sglog.storage.locations import open_s3, open_store, storage_location
from sglog.storage.store import Store

__all__ = [
    "FileChangedError",
    "FolderStore",
    "FrozenFile",
    "Store",
    "Version",
    "open_s3",
    "open_store",
    "storage_location",
    "version_of",
]
