"""Which version of each file a store holds, so that nothing is sent twice."""

from __future__ import annotations

import contextlib
import time
from pathlib import Path

from sglog._util import read_json, write_json
from sglog.format import layout
from sglog.storage import Version

_SHAPE = {"url": str, "files": {str: list}}
_FILES_A_SECOND = 1000


class Ledger:
    def __init__(self, folder: Path, url: str) -> None:
        self._path, self._url = folder / layout.LEDGER, url
        note = read_json(self._path, _SHAPE)
        if note.get("url", url) != url:  # a further store, as with `sglog sync --to`
            self._path = folder / layout.FURTHER_LEDGERS / f"{layout.slug(url)}.json"
            note = read_json(self._path, _SHAPE)
        self.versions: dict[str, Version] = note["files"] if note.get("url") == url else {}
        self._saved, self._saved_at = dict(self.versions), 0.0

    def save_now_and_then(self) -> None:
        """A long ledger is slow to write, and one that is behind only repeats some uploads."""
        if time.monotonic() - self._saved_at > len(self.versions) // _FILES_A_SECOND:
            self.save()

    def save(self) -> None:
        if (versions := dict(self.versions)) != self._saved:
            with contextlib.suppress(OSError):  # the writer reports a full disk
                write_json(self._path, {"url": self._url, "files": versions}, durable=False)
                self._saved, self._saved_at = versions, time.monotonic()
