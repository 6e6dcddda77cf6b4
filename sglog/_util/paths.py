"""Paths made from names that cannot be trusted."""

from __future__ import annotations

from pathlib import Path


def safe_join(folder: Path, name: str) -> Path:
    """The path of `name` in `folder`. Raises ValueError if the name would lead out of it."""
    relative = Path(name)
    if relative.anchor or not relative.parts or ".." in relative.parts or "\0" in name:
        raise ValueError(f"{name!r} is not a path inside {folder}")
    return folder / relative


def is_safe_path(name: str) -> bool:
    """Whether a name stays in the folder that it is joined to, links apart."""
    try:
        safe_join(Path(), name)
    except ValueError:
        return False
    return True
