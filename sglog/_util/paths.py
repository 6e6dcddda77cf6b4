"""Building paths from untrusted names, such as those in a downloaded run."""

from __future__ import annotations

from pathlib import Path


def safe_join(folder: Path, name: str) -> Path:
    """Return `folder / name`. Raises ValueError if `name` is empty or would lead out of `folder`.

    Only the name is checked: symbolic links are not followed.
    """
    relative = Path(name)
    if relative.anchor or not relative.parts or ".." in relative.parts or "\0" in name:
        raise ValueError(f"{name!r} is not a path inside {folder}")
    return folder / relative


def is_safe_path(name: str) -> bool:
    """Return whether `safe_join` accepts `name`: it is relative, and stays inside its folder."""
    try:
        safe_join(Path(), name)
    except ValueError:
        return False
    return True
