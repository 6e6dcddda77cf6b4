"""Telling a damaged checkpoint file from a whole one, by its contents alone."""

from __future__ import annotations

import zipfile
import zlib
from pathlib import Path

_ZIP_MAGIC = b"PK\x03\x04"
_PICKLE_MAGIC = b"\x80"  # torch's format before 1.6, and what pickle.dump writes
_HEAD_BYTES = 4096


def is_blank(path: Path) -> bool:
    """Whether a file is empty or begins with zeros, as a crash or a full disk leaves files."""
    with path.open("rb") as file:
        return not any(file.read(_HEAD_BYTES))


def find_damage(path: Path, is_torch_file: bool = False) -> str | None:
    """Say what is wrong with a checkpoint's file, or return None if nothing can be found.

    `torch.save` writes a zip archive with checksums that `torch.load` ignores. They are checked
    here, which reads the whole file. Other formats pass unless they are blank, or unless
    `is_torch_file` says that the file should have been torch's.
    """
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if not any(head):
        return "it is filled with zeros" if head else "it is empty"
    if head.startswith(_ZIP_MAGIC):
        return _find_damage_in_archive(path)
    if is_torch_file and not head.startswith(_PICKLE_MAGIC):
        return "it is not what torch.save writes"
    return None


def _find_damage_in_archive(path: Path) -> str | None:
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return "its end is missing"
    with archive:
        # A checksum of 0 is none: torch.serialization.set_crc32_options can turn them off.
        for member in (member for member in archive.infolist() if member.CRC):
            try:
                with archive.open(member) as contents:
                    while contents.read(2**20):
                        pass
            except RuntimeError:  # it is encrypted, or packed in a way that Python does not know
                continue
            except (zipfile.BadZipFile, EOFError, ValueError, zlib.error):
                return f"its part {member.filename!r} fails its checksum"
    return None
