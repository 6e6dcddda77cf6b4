"""Keeps the credentials in a service's URL out of stored state and messages."""

from __future__ import annotations

import re

# A database takes a "/" in a password as it is. In a URL, a port and a path can look the same.
_CREDENTIALS = re.compile(r"(?<=://)([^/]*|[^/:\[]*:(?!\d+/)[^@]*)@")


def public(uri: str) -> str:
    """Return the URI without its user, its password and its query, which can hold them too."""
    return _CREDENTIALS.sub("", uri, count=1).partition("?")[0]


def scrubbed(message: str, uri: str) -> str:
    """Return the message without the credentials of `uri`."""
    credentials = _CREDENTIALS.search(uri)
    message = message.replace(uri, public(uri))
    return message.replace(credentials[0], "") if credentials else message
