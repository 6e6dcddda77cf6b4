"""Stores, such as S3 or a mounted folder. They move bytes, and know nothing of runs."""

from sglog.storage.folder import FolderStore
from sglog.storage.frozen_file import FileChangedError, FrozenFile, Version, version_of
from sglog.storage.locations import open_s3, open_store, storage_location, store_url
from sglog.storage.pool import in_parallel
from sglog.storage.store import OnBytes, Store, StoredFile, ignore_bytes

__all__ = [
    "FileChangedError",
    "FolderStore",
    "FrozenFile",
    "OnBytes",
    "Store",
    "StoredFile",
    "Version",
    "ignore_bytes",
    "in_parallel",
    "open_s3",
    "open_store",
    "storage_location",
    "store_url",
    "version_of",
]
