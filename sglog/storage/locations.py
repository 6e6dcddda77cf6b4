"""From the text of a `storage_location`, or of a URL to read, to its `Store`."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sglog._util import URL_PATTERN, NoAnswerError, call_within, optional, to_local_path, to_text
from sglog.storage.folder import FolderStore
from sglog.storage.options import options_for
from sglog.storage.store import Store

_RESOLVE_SECONDS = 0.5
_BUCKET = re.compile(r"[A-Za-z0-9._-]{3,255}")
_HAVE_BUCKETS = ("s3", "gs", "gcs", "az", "abfs", "abfss")
_NO_STORES = ("http", "https")
_PASSWORD_OR_QUERY = re.compile(r"[^/]*:(?!\d+/).*@|.*\?[^/]*=", re.DOTALL)


def storage_location(value: Any) -> str:
    """Read a `storage_location`. Returns "local", a URL or an absolute path."""
    location = optional(to_text)(value) or "local"
    if location.lower() == "local":
        return "local"
    if location.lower() == "s3":
        return checked_url("s3://")
    if (url := URL_PATTERN.fullmatch(location)) and url[1].lower() == "file" and ":/" in location:
        return str(to_local_path(location.partition(":")[2].removeprefix("//")))
    if url and (url[1].lower() == "s3" or ":/" in location):
        return checked_url(location)
    return str(to_local_path(location))


def checked_url(text: str) -> str:
    """Return a store's URL in its usual spelling.

    Raises:
        ValueError: It is no such URL, or it holds a secret, which would be written to run.json.
    """
    scheme, _, rest = text.partition(":")
    scheme, rest = scheme.lower(), rest.removeprefix("/").removeprefix("/")
    if scheme in _HAVE_BUCKETS:
        rest = "/".join(filter(None, rest.split("/")))
    if scheme == "s3" and _BUCKET.fullmatch(rest.partition("/")[0]):
        return f"s3://{rest}"
    if _PASSWORD_OR_QUERY.match(rest):
        raise ValueError(
            f"this {scheme}:// URL has a password or a query. Give those in storage_options, "
            "which are kept secret"
        )
    if scheme == "s3" or (scheme in _HAVE_BUCKETS and not rest):
        raise ValueError(f"expected {scheme}://bucket or {scheme}://bucket/prefix, got {text!r}")
    from sglog.storage import filesystems

    is_chain = rest.startswith(":") or "://" in rest  # as in fsspec's simplecache::gs://bucket
    if scheme in _NO_STORES or not filesystems.is_known(scheme) or not rest or is_chain:
        raise ValueError(
            "expected a folder or a URL of s3://, gs://, az:// or another of fsspec's file "
            f"systems, got {text!r}"
        )
    return f"{scheme}://{rest.rstrip('/')}"


def is_url(location: str) -> bool:
    """Return whether a checked location is a URL, and not a path."""
    return "://" in location


def open_url(url: str, storage_options: Mapping[str, Any] | None = None) -> Store:
    """Return the store at a checked URL. Its client is loaded, but nothing is asked of it yet.

    Raises:
        LoggerError: The client is not installed, or its own settings are bad.
        ValueError: One of the options means nothing to S3.
    """
    options = options_for(url, storage_options)
    if url.startswith("s3://"):
        from sglog.storage.s3 import S3Store

        return S3Store.at(url, options)
    from sglog.storage.filesystems import open_filesystem

    return open_filesystem(url, options)


def open_store(
    location: str,
    experiment_name: str,
    run_folder: Path,
    storage_options: Mapping[str, Any] | None = None,
) -> Store | None:
    """Return the store of one run, or None if it has none. Raises as `open_url` does."""
    if (url := store_url(location, experiment_name, run_folder)) is None:
        return None
    if is_url(location):
        return open_url(location, storage_options).child(experiment_name)
    if storage_options:
        raise ValueError(f"storage_options: the folder {location} takes none")
    return FolderStore(Path(url))


def store_url(location: str, experiment_name: str, run_folder: Path) -> str | None:
    """Return the `url` that `open_store`'s store has, without making a client."""
    if location == "local":
        return None
    if is_url(location):
        return f"{location}/{experiment_name}"
    target, source = Path(location, experiment_name), run_folder.resolve()
    with contextlib.suppress(NoAnswerError):  # a hung mount, which the store's check will report
        target = call_within(_RESOLVE_SECONDS, target.resolve)
    if target == source:
        return None
    if target.is_relative_to(source) or source.is_relative_to(target):
        raise ValueError(
            f"storage_location: {target} and the run folder {source} lie one inside the other"
        )
    return str(target)
