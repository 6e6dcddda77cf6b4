"""Turns any text into a name that MLflow accepts, and never two texts into the same one.

A name that MLflow can hold is left alone. Any other loses its odd characters and gains a digest.
"""

from __future__ import annotations

import hashlib
import os
import re

IMAGES = "images"
"""The artifact folder that MLflow's UI reads as series of images."""

_MAX_KEY = 250
_MAX_FILE_BYTES = 200
_MAX_SERIES_BYTES = 120  # an image's file name also holds its step and time
_NOT_IN_KEY = re.compile(r"[^/\w. -]" if os.name == "nt" else r"[^/\w. :-]")
_NOT_IN_SERIES = re.compile(r"[^/\w. -]")
_NOT_IN_FILE = re.compile(r"[^\w. ()\[\]+=,@~-]")
# MLflow treats keys as paths, and refuses those that stand for another path.
_PATH_ALIAS = re.compile(r"^\.\.|(?<![^/])\.{0,2}(?![^/])")
# MLflow strips a path's leading space, and Windows takes the others for another name.
_FILE_ALIAS = re.compile(r"^ |[. ]\Z|^(?=(con|prn|aux|nul|com\d|lpt\d) *(\.|\Z))", re.IGNORECASE)
_DIGEST = re.compile(r"--[0-9a-f]{8}\Z")


def key(name: str) -> str:
    """Return the key of a metric, a param or a tag."""
    return _with_digest_if_changed(name, _PATH_ALIAS.sub("_", _NOT_IN_KEY.sub("_", name)))


def tag_key(topic: str, subject: str) -> str:
    """Return the key of the tag that gives the `topic`, such as "axis", of a metric or a param."""
    name = f"sglog.{topic}.{subject}"
    return name if len(name) <= _MAX_KEY else key(name)


def series(name: str) -> str:
    """Return a media series' name as part of a file name. The UI shows its `~` as `/`."""
    readable = _FILE_ALIAS.sub("_", _NOT_IN_SERIES.sub("_", name))
    return _with_digest_if_changed(name, _cut(readable, _MAX_SERIES_BYTES)).replace("/", "~")


def artifact(name: str) -> str:
    """Return the artifact path of the file at the path `name` within the run folder."""
    first, *rest = map(_file, name.split("/"))
    return "/".join([with_digest(first, first) if first.lower() == IMAGES else first, *rest])


def with_digest(readable: str, original: str) -> str:
    """Return `readable` with a short digest of `original` at its end."""
    data = original.encode(errors="surrogatepass")  # a file's name need not be UTF-8
    return f"{readable}--{hashlib.sha256(data).hexdigest()[:8]}"


def _file(name: str) -> str:
    readable = _FILE_ALIAS.sub("_", _NOT_IN_FILE.sub("_", name))
    stem, suffix = os.path.splitext(readable)
    if name == _cut(readable, _MAX_FILE_BYTES) and not _DIGEST.search(stem):
        return name
    return with_digest(_cut(stem, _MAX_FILE_BYTES), name) + _cut(suffix, 16).rstrip(". ")


def _with_digest_if_changed(name: str, readable: str) -> str:
    if name == readable and len(name) <= _MAX_KEY and not _DIGEST.search(name):
        return name
    return with_digest(readable[: _MAX_KEY - len(with_digest("", ""))], name)


def _cut(text: str, size: int) -> str:
    return text.encode()[:size].decode(errors="ignore")
