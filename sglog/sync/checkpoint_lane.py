"""The upload lane of checkpoints and other large files: one at a time, the newest first."""

from __future__ import annotations

import functools
import itertools
import time

from sglog.checkpoints import CheckpointInventory
from sglog.format import layout
from sglog.storage import FileChangedError, Version
from sglog.sync.checkpoint_policy import CheckpointPolicy
from sglog.sync.checkpoint_upload import CheckpointUpload
from sglog.sync.file_sender import FileSender
from sglog.sync.lanes import UploadLane

# While saves come faster than the link, one turn in so many goes to what has waited longest.
# Otherwise "ckpt_latest" would keep "ckpt_best" from ever arriving.
_TURNS_FOR_THE_OLDEST = 4
# An upload that has failed is continued, ahead of newer saves, while it gets this far this often.
_WORTH_CONTINUING_BYTES, _WORTH_CONTINUING_SECONDS = 2**23, 60.0

_Groups = dict[str, dict[str, Version]]  # a checkpoint's files by its name, or one other file


class CheckpointLane(UploadLane):
    """Sends each checkpoint as a unit, and deletes those that it supersedes."""

    def __init__(self, sender: FileSender) -> None:
        super().__init__(sender)
        on_bytes = sender.progress.count_step
        self._policy = CheckpointPolicy(sender.local, sender.stored, sender.damaged, on_bytes)
        self._interrupted: CheckpointUpload | None = None
        self._continue_until = 0.0
        self._waiting: dict[str, None] = {}  # in the order in which they became due
        self._turns = itertools.count(1)
        self._is_saturated = False

    def send_round(self, request: int, everything: bool) -> None:
        sender, index = self._sender, self._sender.local.index
        if upload := self._interrupted:
            self._attempt(upload.checkpoint.name, functools.partial(self._transfer, upload))
        saves, inventory = index.checkpoints_saved, sender.inventory()
        if everything:
            sender.selection.write_listings(inventory, sender.progress.count_step)
        files = sender.selection.large_files(inventory, everything)
        due = self._due(files, request, inventory)
        has_catalogue = due.pop(layout.CATALOGUE, None) is not None
        damaged = {n: item for n, item in files.items() if sender.damaged.is_held_back(n, item)}
        groups = _group(inventory, due)
        for key in _group(inventory, damaged):  # its other files would make no whole checkpoint
            groups.pop(key, None)
        for key in self._in_turn(groups, inventory):
            if self.stopped:
                return
            self._attempt(key, functools.partial(self._send_group, groups[key]))
            self._waiting.pop(key, None)
            is_news = (saves, request) != (index.checkpoints_saved, sender.requests.latest)
            self._is_saturated = is_news
            if is_news:
                self._come_back_in(0)
                break
        if has_catalogue:  # after them, or a new machine would look for them in vain
            self._send_file(layout.CATALOGUE, request)
        is_stored = layout.CATALOGUE not in sender.stored.ledger.unsent
        self._delete_superseded(catalogue_is_stored=everything and is_stored)

    def _in_turn(self, groups: _Groups, inventory: CheckpointInventory) -> list[str]:
        def recency(key: str) -> tuple[bool, int]:
            is_checkpoint = inventory.owner_of(next(iter(groups[key]))) is not None
            return is_checkpoint, max(changed_ns for _, changed_ns in groups[key].values())

        order = sorted(groups, key=recency, reverse=True)
        self._waiting = dict.fromkeys(key for key in (*self._waiting, *order) if key in groups)
        can_starve = order and self._is_saturated and not self._sender.requests.is_closing
        if can_starve and next(self._turns) % _TURNS_FOR_THE_OLDEST == 0:
            oldest = next(iter(self._waiting))
            order.sort(key=lambda key: key != oldest)
        return self._failed_last(order)

    def _send_group(self, files: dict[str, Version]) -> None:
        name = next(iter(files))
        if (checkpoint := self._sender.inventory().owner_of(name)) is None:
            return self._send_now(name)
        upload, self._continue_until = CheckpointUpload(checkpoint, self._sender), 0.0
        try:
            upload.prepare(files, self._policy)
        except BaseException:
            upload.close()
            raise
        self._transfer(upload)

    def _transfer(self, upload: CheckpointUpload) -> None:
        self._interrupted, sent_before = None, upload.bytes_sent
        try:
            upload.send()
        except (FileChangedError, FileNotFoundError):
            raise
        except Exception as error:
            now = time.monotonic()
            if upload.bytes_sent - sent_before >= _WORTH_CONTINUING_BYTES:
                self._continue_until = now + _WORTH_CONTINUING_SECONDS
            is_hopeless = self.stopped or self._sender.stored.store.is_refusal(error)
            if now < self._continue_until and not is_hopeless:
                self._interrupted = upload
            raise
        finally:
            if self._interrupted is None:
                upload.close()
        self._delete_superseded(catalogue_is_stored=False)

    def _delete_superseded(self, catalogue_is_stored: bool) -> None:
        sender = self._sender
        if sender.selection.takes_checkpoints:
            stored, unsent = set(sender.stored.sizes.copy()), sender.stored.ledger.unsent
            sender.stored.delete(sender.inventory().superseded(stored, catalogue_is_stored, unsent))


def _group(inventory: CheckpointInventory, files: dict[str, Version]) -> _Groups:
    groups: _Groups = {}
    for name, version in files.items():
        owner = inventory.owner_of(name)
        groups.setdefault(owner.name if owner else name, {})[name] = version
    return groups
