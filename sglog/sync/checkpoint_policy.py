"""How checkpoints of every form go to a store, so that it always holds a good one.

1. A checkpoint is sent only while it is whole, and its listing goes last.
2. A stored save is not replaced by an older one, and another machine's is kept aside.
3. A removed checkpoint is deleted only once its successors have arrived.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator

from sglog._util import log
from sglog.checkpoints import BaseCheckpoint, CheckpointInventory
from sglog.format import layout, unnamed_label
from sglog.storage import FileChangedError, FrozenFile, Store


def upload_groups(inventory: CheckpointInventory, names: Iterable[str]) -> dict[str, list[str]]:
    """Group the files to send into units that succeed or fail together, in the order to send.

    A checkpoint that can vanish is one unit, and these go first, the newest ahead. Every other
    file is a unit by itself. The key is the name of the checkpoint or of the file.
    """
    groups: dict[str, list[str]] = {item.name: [] for item in inventory.listed() if item.can_vanish}
    for name in names:
        owner = inventory.owner_of(name)
        groups.setdefault(owner.name if owner and owner.can_vanish else name, []).append(name)
    return {key: sorted(files, key=_is_listing) for key, files in groups.items() if files}


def _is_listing(name: str) -> bool:
    return name.startswith(f"{layout.LISTINGS}/")


@contextlib.contextmanager
def opened_together(
    checkpoint: BaseCheckpoint, names: list[str]
) -> Iterator[dict[str, FrozenFile]]:
    """Open all files at once, so that an upload that has begun ends whole even if they vanish."""
    with contextlib.ExitStack() as stack:
        files = {
            name: stack.enter_context(FrozenFile(checkpoint.folder / name, may_grow=False))
            for name in names
        }
        if not checkpoint.is_whole():
            raise FileChangedError(f"{checkpoint.name} has changed")
        yield files


class CheckpointPolicy:
    """Decides when a checkpoint in a store may be replaced or deleted."""

    def __init__(self, store: Store, stored: set[str], opened_ns: int, is_contested: bool) -> None:
        """`stored` names the store's files, and is kept up to date by the uploader and by this.

        `is_contested` says that the store has a launch that this folder knows nothing of.
        """
        self._store, self._stored, self._opened_ns = store, stored, opened_ns
        self._other_machines = set(filter(layout.is_checkpoint, stored)) if is_contested else set()

    def make_way(self, name: str, saved_ns: int) -> bool:
        """Return whether to upload this save. One of this launch goes, whatever the clocks say."""
        if name in self._stored and saved_ns < self._opened_ns:
            return saved_ns > (self._store.saved_ns(name) or 0)
        if name in self._other_machines:
            target = f"{layout.PREVIOUS}/{unnamed_label()}/{name}"
            self._store.copy(name, target)
            self._store.delete(name)
            self._other_machines.remove(name)
            message = "sglog: another machine has also continued this run. Its %s is now %s/%s"
            log.warning(message, name, self._store.url, target)
        return True

    def delete_superseded(
        self, inventory: CheckpointInventory, catalogue_is_stored: bool
    ) -> Iterator[str]:
        """Follow retention and the trainer's rotation. Yields each file once it is deleted."""
        for name in inventory.superseded(self._stored, catalogue_is_stored):
            if name not in self._other_machines:
                self._store.delete(name)
                self._stored.remove(name)
                yield name
