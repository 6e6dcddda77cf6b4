"""The upload lane of checkpoints and other large files: one at a time, the newest first."""

from __future__ import annotations

import contextlib
import itertools
import time
from dataclasses import dataclass, field

from sglog.checkpoints import BaseCheckpoint, CheckpointInventory
from sglog.format import layout
from sglog.storage import FileChangedError, FrozenFile, Version, in_parallel, version_of
from sglog.sync.checkpoint_policy import CheckpointPolicy
from sglog.sync.file_sender import FileSender
from sglog.sync.lanes import UploadLane

# While saves come faster than the link, one turn in so many goes to what has waited longest.
# Otherwise "ckpt_latest" would keep "ckpt_best" from ever arriving.
_TURNS_FOR_THE_OLDEST = 4
# An upload that has failed is continued, ahead of newer saves, while it gets this far this often.
_WORTH_CONTINUING_BYTES, _WORTH_CONTINUING_SECONDS = 2**23, 60.0


@dataclass
class _Upload:
    """One save on its way to the store. Its open files outlive a replacement or a deletion."""

    checkpoint: BaseCheckpoint
    saved_ns: int | None
    saves_before: int
    """How many checkpoints the run had saved when it began."""
    files: dict[str, FrozenFile | None] = field(default_factory=dict)
    """Those still to send. None stands for one that is opened when its turn comes."""
    size: int = 0
    bytes_sent: int = 0
    continue_until: float = 0.0

    def close(self) -> None:
        for file in filter(None, self.files.values()):
            file.close()


class CheckpointLane(UploadLane):
    """Sends each checkpoint as a unit, and deletes those that it supersedes."""

    def __init__(self, sender: FileSender) -> None:
        super().__init__(sender)
        on_bytes = sender.progress.count_step
        self._policy = CheckpointPolicy(sender.local, sender.stored, sender.damaged, on_bytes)
        self._interrupted: _Upload | None = None
        self._waiting: dict[str, None] = {}  # in the order in which they became due
        self._turns = itertools.count(1)
        self._is_saturated = False

    def send_round(self, request: int, everything: bool) -> None:
        sender = self._sender
        if upload := self._interrupted:
            self._attempt(upload.checkpoint.name, lambda: self._transfer(upload))
        saves, inventory = sender.local.index.checkpoints_saved, sender.inventory()
        if everything:
            sender.selection.write_listings(inventory, sender.progress.count_step)
        due = self._due(sender.selection.large_files(inventory, everything), request, inventory)
        has_catalogue = due.pop(layout.CATALOGUE, None) is not None
        groups = _group(inventory, due)
        for key in self._in_turn(groups):
            if self.stopped:
                return
            self._attempt(key, lambda key=key: self._send_group(groups[key]))  # type: ignore[misc]
            self._waiting.pop(key, None)
            self._is_saturated = saves != sender.local.index.checkpoints_saved or (
                request != sender.requests.latest
            )
            if self._is_saturated:
                self._come_back_in(0)
                break
        if has_catalogue:  # after them, or a new machine would look for them in vain
            self._send_file(layout.CATALOGUE, request)
        is_stored = layout.CATALOGUE not in sender.stored.ledger.unsent
        self._delete_superseded(catalogue_is_stored=everything and is_stored)

    def _in_turn(self, groups: dict[str, dict[str, Version]]) -> list[str]:
        def recency(key: str) -> tuple[bool, int]:
            is_checkpoint = key not in groups[key] or inventory.owner_of(key) is not None
            return is_checkpoint, max(changed_ns for _, changed_ns in groups[key].values())

        inventory = self._sender.inventory()
        order = sorted(groups, key=recency, reverse=True)
        self._waiting = dict.fromkeys(key for key in (*self._waiting, *order) if key in groups)
        may_wait = self._sender.requests.is_closing or not (self._is_saturated and order)
        if not may_wait and next(self._turns) % _TURNS_FOR_THE_OLDEST == 0:
            order.sort(key=lambda key: key != next(iter(self._waiting)))
        return self._failed_last(order)

    def _send_group(self, files: dict[str, Version]) -> None:
        name = next(iter(files))
        if (checkpoint := self._sender.inventory().owner_of(name)) is None:
            return self._send_now(name)
        upload = _Upload(checkpoint, None, self._sender.local.index.checkpoints_saved)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(upload.close)
            self._prepare(upload, files)
            on_failure.pop_all()
        self._transfer(upload)

    def _prepare(self, upload: _Upload, versions: dict[str, Version]) -> None:
        """Open the checkpoint's files, and leave in `upload` those that are to be sent."""
        checkpoint, sender, policy = upload.checkpoint, self._sender, self._policy
        may_grow = checkpoint.is_folder and not checkpoint.can_vanish  # a folder of the user's
        for name in versions:
            file = upload.files[name] = None if may_grow else FrozenFile(self._folder / name, False)
            if file and checkpoint.is_folder and file.version != versions[name]:
                raise FileChangedError(f"{checkpoint.name} may have other files by now")
            versions[name] = file.version if file else versions[name]
        if not checkpoint.is_whole():
            raise FileChangedError(f"{checkpoint.name} has changed")
        upload.saved_ns = saved_ns = checkpoint.recorded_save_ns()
        contents = [name for name in versions if not name.startswith(layout.LISTINGS)]
        if not all([policy.is_sound(checkpoint, name, versions[name]) for name in contents]):  # noqa: C419
            unwanted = [n for n in versions if sender.damaged.is_held_back(n, versions[n])]
            left_out = list(versions)  # the rest would make no whole checkpoint
        elif saved_ns is not None and not policy.follows_stored_save(checkpoint, saved_ns):
            left_out = unwanted = list(versions)
        else:
            left_out = unwanted = [
                n for n in contents if not self._make_way(upload, n, versions[n])
            ]
        if not checkpoint.is_folder and version_of(checkpoint.path.stat()) != versions[contents[0]]:
            raise FileChangedError(f"{checkpoint.name} was saved again while it was being judged")
        for name in unwanted:
            sender.skip(name, versions[name])
        for name in left_out:
            if file := upload.files.pop(name):
                file.close()
        upload.size = sum(versions[name][0] for name in upload.files)

    def _make_way(self, upload: _Upload, name: str, version: Version) -> bool:
        is_users = upload.files[name] is None
        return self._policy.make_way(upload.checkpoint, name, version) and (
            not is_users or self._sender.replacement.make_way(name, version)
        )

    def _transfer(self, upload: _Upload) -> None:
        """Send the files, then any metadata that names them, then the one that completes it."""

        def stage(name: str) -> int:
            return 2 if name == upload.checkpoint.last_file else name.endswith(".metadata")

        self._interrupted, sent_before = None, upload.bytes_sent
        completes_it = upload.checkpoint.last_file in upload.files
        try:
            for _, names in itertools.groupby(sorted(upload.files, key=stage), stage):
                in_parallel(lambda name: self._put(upload, name), list(names))
        except Exception as error:
            now = time.monotonic()
            if upload.bytes_sent - sent_before >= _WORTH_CONTINUING_BYTES:
                upload.continue_until = now + _WORTH_CONTINUING_SECONDS
            is_outage = not isinstance(error, FileChangedError | FileNotFoundError)
            is_outage = is_outage and not self._sender.stored.store.is_refusal(error)
            if is_outage and now < upload.continue_until and not self.stopped:
                self._interrupted = upload
            else:
                upload.close()
            raise
        stored = self._sender.stored
        stored.ledger.save()
        if completes_it:  # the inventory would not say so, if there is a newer save by now
            stored.delete(upload.checkpoint.replaces(stored.sizes.copy()))
        self._delete_superseded(catalogue_is_stored=False)

    def _put(self, upload: _Upload, name: str) -> None:
        sender = self._sender
        file = upload.files[name] = upload.files[name] or FrozenFile(self._folder / name, True)
        counted = sender.progress.furthest_byte(name, file.version)

        def check() -> None:
            nonlocal counted
            before, counted = counted, sender.progress.furthest_byte(name, file.version)
            upload.bytes_sent += max(0, counted - before)
            if self._should_give_way(upload):
                raise FileChangedError(f"a newer checkpoint goes before {upload.checkpoint.name}")

        is_last = name == upload.checkpoint.last_file
        sender.put(name, file, (upload.saved_ns if is_last else None) or file.version[1], check)
        sender.pacing.count_sent(name, file.version[0], can_grow=False, request=0)
        del upload.files[name]
        file.close()

    def _should_give_way(self, upload: _Upload) -> bool:
        """At the close time may be short, so a last save takes the link from one half done."""
        sender = self._sender
        is_outdated = upload.saves_before != sender.local.index.checkpoints_saved
        return sender.requests.is_closing and is_outdated and upload.bytes_sent < upload.size / 2

    def _delete_superseded(self, catalogue_is_stored: bool) -> None:
        sender = self._sender
        if sender.selection.takes_checkpoints:
            stored, unsent = set(sender.stored.sizes.copy()), sender.stored.ledger.unsent
            sender.stored.delete(sender.inventory().superseded(stored, catalogue_is_stored, unsent))


def _group(
    inventory: CheckpointInventory, files: dict[str, Version]
) -> dict[str, dict[str, Version]]:
    """Group files by the name of their checkpoint. Any other file is a group by itself."""
    groups: dict[str, dict[str, Version]] = {}
    for name, version in files.items():
        owner = inventory.owner_of(name)
        groups.setdefault(owner.name if owner else name, {})[name] = version
    return groups
