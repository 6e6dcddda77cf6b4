"""Tracking URIs: checking one, and keeping its credentials out of notes and messages."""

from __future__ import annotations

import os
import re
from typing import Any

from sglog._util import to_text

# A database takes a "/" in a password as it is. In a URL, a port and a path can look the same.
_CREDENTIALS = re.compile(r"(?<=://)([^/]*|[^/:\[]*:(?!\d+/)[^@]*)@")
_SQLITE = "sqlite:///"


def checked(value: Any) -> str:
    """Made absolute, so that it means the same to `sglog sync` in another directory."""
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
    return uri.startswith(("http://", "https://"))


def public(uri: str) -> str:
    """Without the user and password, and without a query, where databases take them too."""
    return _CREDENTIALS.sub("", uri, count=1).partition("?")[0]


def scrubbed(message: str, uri: str) -> str:
    credentials = _CREDENTIALS.search(uri)
    message = message.replace(uri, public(uri))
    return message.replace(credentials[0], "") if credentials else message
