"""When a stored file is replaced, such that a good copy never gives way to a worse one.

- A log is replaced only by one that begins with it. Otherwise the store gets the entries of both.
- A media file is replaced only by one that has the digest that it is named by.
- A zip archive, such as `torch.save` writes, is not replaced by one that is cut short.
- Any other file is kept under previous/ before a blank one replaces it.

Checkpoints have further rules, in `checkpoint_policy`.
"""

from __future__ import annotations

import zlib
from pathlib import Path

from sglog._util import load_json
from sglog.checkpoints import integrity
from sglog.format import layout, merge_logs
from sglog.storage import Version
from sglog.sync.damaged_files import DamagedFiles
from sglog.sync.stored_run import StoredRun


class ReplacementPolicy:
    """Decides whether a local file is uploaded over a stored one."""

    def __init__(self, folder: Path, stored: StoredRun, damaged: DamagedFiles) -> None:
        self._folder, self._stored, self._damaged = folder, stored, damaged
        self._blank: set[str] = set()

    def make_way(self, name: str, version: Version) -> bool:
        """Return whether to upload this version of a file, having done what must come first.

        Raises FileChangedError if it is too early to tell.
        """
        if name not in self._stored.sizes:
            return True
        if layout.grows(name):
            return self._make_way_for_log(name, version[0])
        path = self._folder / name
        if layout.is_media(name):
            if is_sound_media(self._folder, name, self._stored.sizes[name]):
                return version[0] != self._stored.sizes[name]
            self._damaged.hold_back(name, version, "it is not what was logged")
            return False
        if layout.is_rewritten(name) and name.endswith(".json") and load_json(path, dict) is None:
            self._damaged.hold_back(name, version, "it is not JSON")
            return False
        if not integrity.is_blank(path):
            if damage := integrity.find_damage(path):
                self._damaged.hold_back(name, version, damage)
                return False
            self._blank.discard(name)
        elif self._stored.sizes[name] and name not in self._blank:
            self._damaged.let_settle(name, version)
            self._stored.keep_aside(name, f"{path} has become blank")
            self._blank.add(name)
        return True

    def _make_way_for_log(self, name: str, size: int) -> bool:
        stored = self._stored
        if stored.ledger.extends_stored(name, stored.sizes[name]):
            return size > stored.sizes[name]
        held, local = stored.store.read(name) or b"", (self._folder / name).read_bytes()[:size]
        merged = merge_logs(name, held, local)
        if not merged.startswith(held):
            stored.keep_aside(name, "a log in remote storage is damaged or torn")
        if merged == local and merged != held:
            return True
        if merged != held:  # the local log may be open, so it is mended only by the next restore
            stored.store.write(name, merged)
        stored.sizes[name] = len(merged)
        stored.ledger.checksums[name] = len(merged), zlib.crc32(merged)
        return False


def is_sound_media(folder: Path, name: str, stored_size: int) -> bool:
    """Whether a local media file holds what was logged, as far as its name or its copy tells."""
    data = (folder / name).read_bytes()
    if (matches := layout.matches_media_name(name, data)) is not None:
        return matches
    return len(data) >= stored_size and not integrity.is_blank(folder / name)
