"""Checks MLflow tracking URIs."""

from __future__ import annotations

import os
import re
from typing import Any

from sglog._util import to_text
from sglog.backends.urls import public

_SQLITE = "sqlite:///"


def checked(value: Any) -> str:
    """Return a tracking URI in its normal form. Raises ValueError if it is not one.

    A path is made absolute, so that it means the same to `sglog sync` in another directory.
    """
    uri = to_text(value)
    if web := re.fullmatch(r"(?i)(https?):(.*)", uri):
        if re.fullmatch(r"//[^/\s?#]+[^\s?#]*", web[2]):
            return f"{web[1].lower()}:{web[2].rstrip('/')}"
    elif uri.startswith(_SQLITE) and not uri.startswith(f"{_SQLITE}file:"):
        return _SQLITE + os.path.abspath(uri.removeprefix(_SQLITE))
    elif "://" in uri or uri.startswith(("file:", "arn:")) or uri == "databricks":
        return uri
    elif not re.match(r"[^/\\]{2,}:", uri):  # a host and port, where one letter is a drive
        return os.path.abspath(os.path.expanduser(uri))
    raise ValueError(
        "expected a URI such as http://localhost:5000 or sqlite:///mlflow.db, "
        f"got {public(uri).rpartition('@')[2]!r}"
    )


def is_web(uri: str) -> bool:
    """Return whether the URI names a tracking server, and not a database or a folder."""
    return uri.startswith(("http://", "https://"))
