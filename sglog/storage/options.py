"""`storage_options`: the settings for a store's client, which are treated as a secret."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any

from sglog._util import log, read_option

VARIABLE = "SGLOG_STORAGE_OPTIONS"


class StorageOptions(dict[str, Any]):
    """A dict that does not show its values, not even in a traceback's local variables."""

    def __repr__(self) -> str:
        return f"<storage_options: {', '.join(self)}>"


class WithheldOptions(StorageOptions):
    """Stands for the options of a logger that has been pickled, which leaves them out."""


def to_storage_options(value: object) -> StorageOptions | None:
    """Read a mapping or a JSON object. Returns None for None, and never shows it in an error."""
    from sglog._util.secrets import mask

    if isinstance(value, str):
        try:
            value = json.loads(value)
        except ValueError as error:
            raise ValueError(f"expected a dict or a JSON object ({error})") from None
    if value is None:
        return None
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise TypeError(f"expected a dict with names as its keys, got a {type(value).__name__}")
    options = StorageOptions(_plain(value))
    # This remembers the secrets, so that they are masked in any later config or message.
    mask(
        {"storage_options": json.loads(json.dumps(options, default=lambda _: None, skipkeys=True))}
    )
    return options


def _plain(mapping: Mapping[Any, Any]) -> dict[Any, Any]:
    """Copy nested mappings, such as OmegaConf's, into the dicts that clients expect."""
    return {k: _plain(item) if isinstance(item, Mapping) else item for k, item in mapping.items()}


def options_for(url: str, given: Mapping[str, Any] | None) -> Mapping[str, Any]:
    """Return the options to open `url` with: those given, or else those of the environment."""
    if given is not None and not isinstance(given, WithheldOptions):
        return given
    options = read_option(VARIABLE, to_storage_options, os.environ.get(VARIABLE) or None)
    if options is None and given is not None:
        message = "sglog: a pickled logger has no storage_options, so %s is used without. Set %s."
        log.warning(message, url, VARIABLE)
    return options or {}
