"""`add_file`: finding the user's file or folder, and copying it into the run folder."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from sglog._util import ErrorReporter, MissingFileError, atomic, describe_error, describe_value
from sglog.checkpoints import folders
from sglog.format import layout
from sglog.values import Encoded


def attach(
    folder: Path, file_name: object, known: Mapping[str, str | None], reporter: ErrorReporter
) -> Encoded | None:
    """Find a file or folder, copy it in if it lies outside, and return its record's payload.

    `known` holds the names that were added before, each with where it was copied from. A copy
    that fails is reported, and gives None.
    """
    if not isinstance(file_name, str | os.PathLike) or not os.fspath(file_name):
        raise TypeError(
            f"add_file: expected the path of a file or folder, got {describe_value(file_name)}"
        )
    source = _find(folder, Path(file_name).expanduser(), known)
    if folder.resolve().is_relative_to(source.resolve()):
        raise ValueError(f"add_file: {source} holds the run folder itself; name what is in it")
    if source.is_dir() and folders.is_unfinished(source):
        raise ValueError(f"add_file: {source} has no .metadata yet; add it once its save has ended")
    if (name := name_within(folder, source)) is not None:
        return _record(folder, name)

    name = _free_name(folder, source, known)
    try:
        bring_in(source, folder / name, link=False)
    except OSError as error:
        reporter.fail(
            f"copy {source}", f"{source} could not be added ({describe_error(error)}).", error
        )
        return None
    return _record(folder, name, source=str(source))


def name_within(folder: Path, source: Path) -> str | None:
    """Return the name of `source` in the run folder, or None if it lies outside."""
    for root, path in ((folder, source), (folder.resolve(), source.resolve())):
        if path.is_relative_to(root):
            return path.relative_to(root).as_posix()
    return None


def bring_in(source: Path, target: Path, link: bool) -> None:
    """Copy or hard-link a file or folder to `target`, and delete any other files there."""
    files = layout.file_names(source, source) if source.is_dir() else [""]
    if source.is_dir():
        target.mkdir(parents=True, exist_ok=True)
        for gone in set(layout.file_names(target, target)) - set(files):
            (target / gone).unlink()
    for file in files:
        (atomic.link_or_copy if link else atomic.copy)(source / file, target / file)


def _record(folder: Path, name: str, **meta: str | None) -> Encoded:
    if (folder / name).is_dir():
        meta["state"] = folders.state(folder / name)
    return Encoded("file", path=name, meta=meta)


def _find(folder: Path, given: Path, known: Mapping[str, str | None]) -> Path:
    """Resolve a relative path against the run folder or the working directory."""
    within, outside = Path(os.path.abspath(folder / given)), Path(os.path.abspath(given))
    # The run folder is looked in first, unless what is there is sglog's own or an older copy.
    is_copy = str(outside) in known.values() or known.get(given.as_posix()) is not None
    prefer_outside = is_copy or layout.is_reserved(given.as_posix())
    for path in (outside, within) if prefer_outside or ".." in given.parts else (within, outside):
        if path.is_file() or path.is_dir():
            return path
    places = "" if given.is_absolute() else f" in {folder} or in {Path.cwd()}"
    raise MissingFileError(f"add_file: there is no file or folder {str(given)!r}{places}")


def _free_name(folder: Path, source: Path, known: Mapping[str, str | None]) -> str:
    """Return the copy's name: the file's own, or one under files/ if that is taken."""
    for name in (source.name, f"{layout.FILES}/{source.name}"):
        is_reserved = layout.is_reserved(name) or layout.is_checkpoint(name)
        is_free = not (folder / name).exists() and not is_reserved
        if is_free or known.get(name) == str(source):
            return name
    return f"{layout.FILES}/{layout.slug(str(source.parent))}/{source.name}"
