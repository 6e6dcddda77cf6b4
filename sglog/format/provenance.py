"""What a launch was started from: the commit, and the versions of the main packages."""

from __future__ import annotations

import importlib.metadata
import platform
import re
import subprocess
import sys
from pathlib import Path
from typing import TypedDict

from sglog.version import __version__


class GitState(TypedDict):
    """A commit, and whether tracked files differed from it."""

    commit: str
    dirty: bool


def git_state() -> GitState | None:
    """Return the state of the running script's repository, or else of the working directory's."""
    script = Path(sys.argv[0] if sys.argv else "")
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno"]
    for folder in ([script.parent] if script.suffix == ".py" else []) + [Path()]:
        try:
            result = subprocess.run(
                command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=3
            )
        except (OSError, subprocess.SubprocessError):
            continue
        if commit := re.search(rb"^# branch\.oid (\w+)", result.stdout, re.MULTILINE):
            dirty = any(not line.startswith(b"#") for line in result.stdout.splitlines())
            return {"commit": commit[1].decode(), "dirty": dirty}
    return None


def package_versions() -> dict[str, str]:
    """Return the versions of Python, sglog, torch and numpy, without importing the last two."""
    versions = {"python": platform.python_version(), "sglog": __version__}
    for package in ("torch", "numpy"):
        try:
            versions[package] = importlib.metadata.version(package)
        except importlib.metadata.PackageNotFoundError:
            continue
    return versions
