"""The stores that go through fsspec: Google Cloud Storage, Azure, and any other file system."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import fsspec

from sglog._util import LoggerError
from sglog.storage.filesystems.buckets import AzureStore, GcsStore
from sglog.storage.filesystems.plain import PlainStore
from sglog.storage.filesystems.store import FsspecStore

__all__ = ["is_known", "open_filesystem"]

_STORES: dict[str, type[FsspecStore]] = {
    **dict.fromkeys(("gs", "gcs"), GcsStore),
    **dict.fromkeys(("az", "abfs", "abfss"), AzureStore),
}


class MissingPackageError(LoggerError, ImportError):
    """Raised for a URL whose file system is not installed."""


def is_known(scheme: str) -> bool:
    """Return whether a URL's scheme names a file system, which need not be installed."""
    return scheme in (*_STORES, *fsspec.available_protocols(), *fsspec.registry)


def open_filesystem(url: str, options: Mapping[str, Any]) -> FsspecStore:
    """Return the store at a URL. It connects when it is first used."""
    scheme = url.partition("://")[0]
    store = _STORES.get(scheme, PlainStore)
    try:
        filesystem = fsspec.get_filesystem_class(store.protocol or scheme)
    except ImportError as error:
        extra = f'In a clone of sglog, run: pip install ".[{store.extra}]"'
        hint = extra if store.extra else str(error)
        cause = error.__cause__ or error
        raise MissingPackageError(f"{scheme}:// needs a package ({cause}). {hint}") from error
    return store.at(url, filesystem, options)
