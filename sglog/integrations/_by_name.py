"""Making the logger for a trainer that was given only the name "sglog", and so has no logger."""

from __future__ import annotations

import os
from typing import Any

from sglog._util import MissingFileError
from sglog.loggers import load_config, normalized_config

NAME = "sglog"
_VARIABLE = "SGLOG_CONFIG"


def config_from_environment() -> dict[str, Any]:
    """Return the logger's config from the file that SGLOG_CONFIG names, or without it none.

    It is in sglog's own form, so that the caller can tell which options it sets.
    """
    if not (path := os.environ.get(_VARIABLE, "").strip()):
        return {}
    try:
        config = load_config(path)
    except OSError as error:
        message = f"{_VARIABLE} must name a YAML or JSON file, and {path!r} cannot be read"
        raise MissingFileError(f"{message}: {error.strerror}") from None
    except ValueError as error:
        raise ValueError(f"{_VARIABLE}: {error}") from None
    return normalized_config(config)
