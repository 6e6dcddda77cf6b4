"""The ledger: which version of each file a store was sent, so that nothing is sent twice."""

from __future__ import annotations

import contextlib
import threading
import time
import zlib
from collections.abc import Container
from dataclasses import dataclass, field
from pathlib import Path

from sglog._util import load_json, write_json
from sglog.format import layout
from sglog.storage import Version, version_of

_FILES_A_SECOND = 1000


@dataclass
class _LedgerFile:
    """The ledger as it is saved in the run folder."""

    url: str
    files: dict[str, Version]
    checksums: dict[str, tuple[int, int]] = field(default_factory=dict)
    contested: list[str] = field(default_factory=list)
    killed_as: str = ""


@dataclass
class _Unsent:
    """Looks at a file only when it is asked about, since a run can have very many."""

    folder: Path
    versions: dict[str, Version]

    def __contains__(self, name: object) -> bool:
        try:
            return self.versions.get(str(name)) != version_of((self.folder / str(name)).stat())
        except FileNotFoundError:
            return False


class Ledger:
    """The ledger of one store, in the run folder. Change it from any thread, then `save` it."""

    def __init__(self, folder: Path, url: str) -> None:
        self._folder, self._path, self._url = folder, folder / layout.LEDGER, url
        saved = load_json(self._path, _LedgerFile)
        if saved is not None and saved.url != url:  # a further store, as with `sglog sync --to`
            self._path = folder / layout.FURTHER_LEDGERS / f"{layout.slug(url)}.json"
            saved = load_json(self._path, _LedgerFile)
        self._saved = saved if saved is not None and saved.url == url else _LedgerFile(url, {})
        self.versions = dict(self._saved.files)
        """Of each local file that needs no sending."""
        self.checksums = dict(self._saved.checksums)
        """The size and CRC-32 of each log and each file of the user's, as it was last stored."""
        self.contested = set(self._saved.contested)
        """The stored files that a launch which this folder missed may have written."""
        self.killed_as = self._saved.killed_as
        """The `Manifest.outcome` of a killed launch, if a follower has told the store of it."""
        self.unsent: Container[str] = _Unsent(folder, self.versions)
        """The local files whose present version is not in `versions`."""
        self._saved_at = 0.0
        self._lock = threading.Lock()

    def size_of(self, name: str) -> int | None:
        """Return the size that a file had when it was sent, or None if it never was."""
        version = self.versions.get(name)
        return version[0] if version else None

    def mark_fetched(self, name: str) -> None:
        """Record that a local file has just come from the store, so that it need not go back."""
        self.versions[name] = version = version_of((self._folder / name).stat())
        self.contested.discard(name)
        if layout.grows(name):
            self.checksums[name] = checksum(self._folder / name, version[0])

    def extends_stored(self, name: str, stored_size: int) -> bool:
        """Whether a local file is known, without a download, to begin with its stored copy."""
        known = self.checksums.get(name)
        is_current = known is not None and known[0] == stored_size
        return is_current and known == checksum(self._folder / name, stored_size)

    def save_now_and_then(self) -> None:
        """Save a long ledger less often: it is slow to write, and lagging only repeats uploads."""
        if time.monotonic() - self._saved_at > len(self.versions) // _FILES_A_SECOND:
            self.save()

    def save(self) -> None:
        """Write the ledger, if it has changed."""
        with self._lock, contextlib.suppress(OSError):  # the writer reports a full disk
            contested = sorted(self.contested.copy())
            files = self.versions.copy(), self.checksums.copy(), contested
            current = _LedgerFile(self._url, *files, self.killed_as)
            if current != self._saved:
                write_json(self._path, vars(current), durable=False, indent=None)
                self._saved, self._saved_at = current, time.monotonic()


def checksum(path: Path, size: int) -> tuple[int, int]:
    """Return the length and CRC-32 of a file's first `size` bytes, or of all if it is shorter."""
    count = crc = 0
    with path.open("rb") as file:
        while chunk := file.read(min(2**20, size - count)):
            count, crc = count + len(chunk), zlib.crc32(chunk, crc)
    return count, crc
