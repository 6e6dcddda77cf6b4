"""Telling whether a file that `torch.save` rewrites in place was caught halfway."""

from __future__ import annotations

import zipfile
from pathlib import Path


def is_torn(path: Path) -> bool:
    """Return whether a file from `torch.save` is incomplete, or a mixture of two saves.

    This reads the whole file: it is a zip archive, with a checksum for each part.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is not None
    except (zipfile.BadZipFile, EOFError):
        return True
