"""Telling whether a file that `torch.save` rewrites in place was caught halfway."""

from __future__ import annotations

import zipfile
from pathlib import Path


def is_torn(path: Path) -> bool:
    """Reads the whole file: it is a zip archive, with a checksum for each part."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is not None
    except (zipfile.BadZipFile, EOFError):
        return True
