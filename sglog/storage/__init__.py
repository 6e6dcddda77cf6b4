"""Stores, such as a bucket or a mounted folder. They move bytes, and decide nothing about runs."""

from sglog.storage.folder import FolderStore
from sglog.storage.frozen_file import FileChangedError, FrozenFile, Version, version_of
from sglog.storage.locations import (
    checked_url,
    is_url,
    open_store,
    open_url,
    storage_location,
    store_url,
)
from sglog.storage.options import WithheldOptions, to_storage_options
from sglog.storage.pool import in_parallel, threads_kept_ready
from sglog.storage.store import OnBytes, Store, StoredFile, ignore_bytes

__all__ = [
    "FileChangedError",
    "FolderStore",
    "FrozenFile",
    "OnBytes",
    "Store",
    "StoredFile",
    "Version",
    "WithheldOptions",
    "checked_url",
    "ignore_bytes",
    "in_parallel",
    "is_url",
    "open_store",
    "open_url",
    "storage_location",
    "store_url",
    "threads_kept_ready",
    "to_storage_options",
    "version_of",
]
