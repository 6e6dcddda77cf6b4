"""Checks MLflow tracking URIs, and keeps their credentials out of stored state and messages."""

from __future__ import annotations

import os
import re
from typing import Any

from sglog._util import to_text

# A database takes a "/" in a password as it is. In a URL, a port and a path can look the same.
_CREDENTIALS = re.compile(r"(?<=://)([^/]*|[^/:\[]*:(?!\d+/)[^@]*)@")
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


def public(uri: str) -> str:
    """Return the URI without its user, its password and its query, which can hold them too."""
    return _CREDENTIALS.sub("", uri, count=1).partition("?")[0]


def scrubbed(message: str, uri: str) -> str:
    """Return the message without the credentials of `uri`."""
    credentials = _CREDENTIALS.search(uri)
    message = message.replace(uri, public(uri))
    return message.replace(credentials[0], "") if credentials else message
