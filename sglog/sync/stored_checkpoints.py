"""The checkpoints in a store, and when one may be replaced or deleted."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from sglog._util import log
from sglog.checkpoints import fingerprint
from sglog.format import Index, layout, unnamed_label
from sglog.storage import Store


class StoredCheckpoints:
    def __init__(
        self, store: Store, folder: Path, index: Index, names: Iterable[str], contested: bool
    ) -> None:
        """`contested`: the store has a launch that this folder knows nothing of."""
        self._store, self._folder, self._index = store, folder, index
        self.names = set(filter(layout.is_checkpoint, names))
        self._others = set(self.names) if contested else set()

    def make_way(self, name: str, saved_ns: int, is_from_this_launch: bool) -> bool:
        """Whether to upload this save. One of this launch always goes, whatever clocks say."""
        if name in self.names and not is_from_this_launch:
            return saved_ns > (self._store.saved_ns(name) or 0)
        if name in self._others:
            target = f"{layout.PREVIOUS}/{unnamed_label()}/{name}"
            self._store.move(name, target)
            self._others.remove(name)
            message = "sglog: another machine has also continued this run. Its %s is now %s/%s"
            log.warning(message, name, self._store.url, target)
        return True

    def saved_ns(self, name: str) -> int:
        return fingerprint.saved_ns(self._folder / name, self._index.checkpoints.get(name))

    def delete_removed(self) -> None:
        """Follow retention, once the checkpoints that it kept instead have arrived."""
        removed = (set(self._index.removed) & self.names) - self._others
        if not removed:
            return
        numbered = (n for n, meta in dict(self._index.checkpoints).items() if meta["numbered"])
        kept = {name for name in numbered if name in self.names or (self._folder / name).exists()}
        if not kept or not kept <= self.names:
            return
        for name in removed:
            if not (self._folder / name).exists():
                self._store.delete(name)
                self.names.remove(name)
