"""Reading run.json again and again, as a follower does for each of its runs."""

from __future__ import annotations

from pathlib import Path

from sglog.format import Manifest, layout


class ManifestWatch:
    """Parses a folder's manifest only when its bytes change. NFS may answer `stat` from a cache."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / layout.MANIFEST
        self._latest: tuple[bytes, Manifest] | None = None

    def look(self) -> Manifest | None:
        """As `Manifest.read`, but calls can share their result, so it must not be changed."""
        try:
            data = self._path.read_bytes()
        except FileNotFoundError:
            return None
        if self._latest is None or self._latest[0] != data:
            self._latest = data, Manifest.parse(data, self._path)
        return self._latest[1]
