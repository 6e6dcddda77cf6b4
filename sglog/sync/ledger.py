"""The ledger: which version of each file a store holds, so that nothing is sent twice."""

from __future__ import annotations

import contextlib
import time
from dataclasses import dataclass
from pathlib import Path

from sglog._util import load_json, write_json
from sglog.format import layout
from sglog.storage import Version

_FILES_A_SECOND = 1000


@dataclass
class _LedgerFile:
    url: str
    files: dict[str, Version]


class Ledger:
    """The ledger of one store, in the run folder. Change `versions`, then `save` it."""

    def __init__(self, folder: Path, url: str) -> None:
        self._path, self._url = folder / layout.LEDGER, url
        saved = load_json(self._path, _LedgerFile)
        if saved is not None and saved.url != url:  # a further store, as with `sglog sync --to`
            self._path = folder / layout.FURTHER_LEDGERS / f"{layout.slug(url)}.json"
            saved = load_json(self._path, _LedgerFile)
        self.versions = saved.files if saved is not None and saved.url == url else {}
        self._saved, self._saved_at = dict(self.versions), 0.0

    def save_now_and_then(self) -> None:
        """Save a long ledger less often: it is slow to write, and lagging only repeats uploads."""
        if time.monotonic() - self._saved_at > len(self.versions) // _FILES_A_SECOND:
            self.save()

    def save(self) -> None:
        """Write the ledger, if it has changed."""
        if (versions := dict(self.versions)) != self._saved:
            with contextlib.suppress(OSError):  # the writer reports a full disk
                write_json(self._path, vars(_LedgerFile(self._url, versions)), durable=False)
                self._saved, self._saved_at = versions, time.monotonic()
