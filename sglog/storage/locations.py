"""From the text of a `storage_location` to its `Store`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sglog._util import URL_PATTERN, optional, to_local_path, to_text
from sglog.storage.folder import FolderStore
from sglog.storage.store import Store


def open_s3(url: str) -> Store:
    """The store at `s3://bucket/prefix`. Loads boto3, but does not touch the network."""
    from sglog.storage.s3 import S3Store

    return S3Store.at(url)


def open_store(
    location: str,
    experiment_name: str,
    run_folder: Path,
    storage_options: Mapping[str, Any] | None = None,
) -> Store | None:
    """Return the store of one run, or None if it has none. Does not touch the network."""
    if (url := store_url(location, experiment_name, run_folder)) is None:
        return None
    return open_s3(url) if url.startswith("s3://") else FolderStore(Path(url))


def store_url(location: str, experiment_name: str, run_folder: Path) -> str | None:
    """Return the `url` that `open_store`'s store has, without looking for credentials."""
    if location == "local":
        return None
    if location.startswith("s3://"):
        return f"{location}/{experiment_name}"
    target, source = Path(location, experiment_name).resolve(), run_folder.resolve()
    if target == source:
        return None
    if target.is_relative_to(source) or source.is_relative_to(target):
        raise ValueError(
            f"storage_location: {target} and the run folder {source} lie one inside the other"
        )
    return str(target)


_BUCKET = re.compile(r"[A-Za-z0-9._-]{3,255}")


def storage_location(value: Any) -> str:
    """`local`, `s3://bucket[/prefix]` or an absolute path."""
    location = optional(to_text)(value) or "local"
    if location.lower() == "local":
        return "local"
    url = URL_PATTERN.fullmatch(location)
    if location.lower() == "s3" or (url and url[1].lower() == "s3"):
        bucket, *prefix = (url[2] if url else "").split("/")
        if not _BUCKET.fullmatch(bucket):
            raise ValueError(f"expected s3://bucket or s3://bucket/prefix, got {location!r}")
        return "/".join([f"s3://{bucket}", *filter(None, prefix)])
    if url and ":/" in location:
        raise ValueError(f"expected 'local', s3://bucket/prefix or a folder, got {location!r}")
    return str(to_local_path(location))
