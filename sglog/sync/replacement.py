"""When a stored file is replaced, such that a good copy never gives way to a worse one.

- A log is replaced only by one that begins with it. Otherwise the store gets the entries of both.
- A media file is replaced only by one that has the digest that it is named by.
- A zip archive, such as `torch.save` writes, is not replaced by one that is cut short.
- Any other file is first kept under previous/, if this folder has never had it, or if the local one
  has been emptied, zeroed or cut short.

Checkpoints have further rules, in `checkpoint_policy`.
"""

from __future__ import annotations

import zlib
from pathlib import Path

from sglog._util import load_json
from sglog.checkpoints import integrity
from sglog.format import layout, merge_logs
from sglog.storage import OnBytes, Version
from sglog.sync.damaged_files import DamagedFiles
from sglog.sync.ledger import checksum
from sglog.sync.stored_run import StoredRun


class ReplacementPolicy:
    """Decides whether a local file is uploaded over a stored one."""

    def __init__(
        self, folder: Path, stored: StoredRun, damaged: DamagedFiles, on_bytes: OnBytes
    ) -> None:
        """`on_bytes` is told of the bytes that are downloaded to compare them."""
        self._folder, self._stored, self._damaged = folder, stored, damaged
        self._on_bytes = on_bytes
        self._kept_aside: set[str] = set()  # once a launch is enough for a file that often shrinks

    def make_way(self, name: str, version: Version) -> bool:
        """Return whether to upload this version of a file, having done what must come first.

        Raises FileChangedError if it is too early to tell.
        """
        if name not in self._stored.sizes:
            return True
        if layout.grows(name):
            return self._make_way_for_log(name, version[0])
        if layout.is_media(name):
            if is_sound_media(self._folder, name, self._stored.sizes[name]):
                return version[0] != self._stored.sizes[name]
            self._damaged.hold_back(name, version, "it is not what was logged")
            return False
        if layout.is_rewritten(name) and is_broken_json(self._folder, name):
            self._damaged.hold_back(name, version, "it is not JSON")
            return False
        if layout.is_reserved(name):
            return True
        return self._make_way_for_users_file(name, version)

    def _make_way_for_users_file(self, name: str, version: Version) -> bool:
        stored, path, size = self._stored, self._folder / name, version[0]
        is_anothers, is_blank = stored.is_anothers(name), integrity.is_blank(path)
        if is_anothers and stored.ledger.checksums.get(name) == checksum(path, size):
            return False  # it is as this folder once sent it, so the stored one is later
        if not is_blank and (damage := integrity.find_damage(path)):
            self._damaged.hold_back(name, version, damage)
            return False
        is_unknown = is_anothers or name not in stored.ledger.versions
        has_shrunk = is_blank or size < 0.9 * stored.sizes[name]
        if not is_unknown and (not has_shrunk or name in self._kept_aside):
            return True
        with stored.downloaded(name, self._on_bytes) as copy:
            common = min(size, held := copy.stat().st_size)
            begins_alike = checksum(copy, common) == checksum(path, common)
        if begins_alike and size >= held:
            return size > held
        if is_unknown or is_blank or begins_alike:
            self._damaged.let_settle(name, version)
            reason = "was not made from its stored copy" if is_unknown else "has lost its contents"
            stored.keep_aside(name, f"{path} {reason}")
            self._kept_aside.add(name)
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


def is_broken_json(folder: Path, name: str) -> bool:
    """Whether a file that sglog writes as a JSON object can no longer be read as one."""
    return name.endswith(".json") and load_json(folder / name, dict) is None


def is_sound_media(folder: Path, name: str, stored_size: int) -> bool:
    """Whether a local media file holds what was logged, as far as its name or its copy tells."""
    data = (folder / name).read_bytes()
    if (matches := layout.matches_media_name(name, data)) is not None:
        return matches
    return len(data) >= stored_size and not integrity.is_blank(folder / name)
