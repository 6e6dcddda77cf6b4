"""One save of a checkpoint on its way to the store."""

from __future__ import annotations

import itertools

from sglog.checkpoints import BaseCheckpoint
from sglog.format import layout
from sglog.storage import FileChangedError, FrozenFile, Version, in_parallel, version_of
from sglog.sync.checkpoint_policy import CheckpointPolicy
from sglog.sync.file_sender import FileSender


class CheckpointUpload:
    """Keeps a save's files open, so that it arrives whole even if it is replaced or deleted."""

    def __init__(self, checkpoint: BaseCheckpoint, sender: FileSender) -> None:
        self.checkpoint, self._sender = checkpoint, sender
        self.bytes_sent = 0
        """Bytes that are sent again after a failure do not count."""
        self._folder = sender.local.folder
        self._saves_before = sender.local.index.checkpoints_saved
        # A folder of the user's can have any number of files, which may grow and which stay.
        self._opens_late = checkpoint.is_folder and not checkpoint.can_vanish
        self._open_files: dict[str, FrozenFile] = {}
        self._unsent: list[str] = []
        self._saved_ns: int | None = None
        self._size = 0

    def prepare(self, versions: dict[str, Version], policy: CheckpointPolicy) -> None:
        """Open the files that have changed, and choose those to send.

        Raises FileChangedError if the checkpoint is being saved.
        """
        checkpoint = self.checkpoint
        if not self._opens_late:
            for name in versions:
                self._open_files[name] = FrozenFile(self._folder / name, may_grow=False)
            opened = {name: file.version for name, file in self._open_files.items()}
            if checkpoint.is_folder and opened != versions:
                raise FileChangedError(f"{checkpoint.name} may have other files by now")
            versions = opened
        if not checkpoint.is_whole():
            raise FileChangedError(f"{checkpoint.name} has changed")
        self._saved_ns = checkpoint.recorded_save_ns()
        contents = {n: item for n, item in versions.items() if not n.startswith(layout.LISTINGS)}
        if not policy.is_sound(checkpoint, contents):
            return
        needless = self._needless(versions, contents, policy)
        if not checkpoint.is_folder and version_of(checkpoint.path.stat()) not in versions.values():
            raise FileChangedError(f"{checkpoint.name} was saved again while it was being judged")
        for name in needless:
            self._sender.skip(name, versions[name])
        self._unsent = [name for name in versions if name not in needless]
        self._size = sum(versions[name][0] for name in self._unsent)

    def _needless(
        self, versions: dict[str, Version], contents: dict[str, Version], policy: CheckpointPolicy
    ) -> set[str]:
        """Return the files whose stored copy is as good or better, and make way for the others."""
        saved_ns = self._saved_ns
        if saved_ns is not None and not policy.follows_stored_save(self.checkpoint, saved_ns):
            return set(versions)
        return {
            name
            for name, version in contents.items()
            if not policy.make_way(self.checkpoint, name, version)
            or (self._opens_late and not self._sender.replacement.make_way(name, version))
        }

    def send(self) -> None:
        """Send the files, then any metadata that names them, then the one that completes it.

        After a failure, another call goes on with what is left.
        """
        last_file, stored = self.checkpoint.last_file, self._sender.stored

        def stage(name: str) -> int:
            return 2 if name == last_file else name.endswith(".metadata")

        completes_it = last_file in self._unsent
        for _, names in itertools.groupby(sorted(self._unsent, key=stage), stage):
            in_parallel(self._send_file, list(names))
        stored.ledger.save()
        if completes_it:  # the inventory would not say so, if there is a newer save by now
            stored.delete(self.checkpoint.replaces(stored.sizes.copy()))

    def _send_file(self, name: str) -> None:
        sender = self._sender
        if name not in self._open_files:
            self._open_files[name] = FrozenFile(self._folder / name, may_grow=True)
        file = self._open_files[name]
        counted = sender.progress.furthest_byte(name, file.version)

        def on_progress() -> None:
            nonlocal counted
            before, counted = counted, sender.progress.furthest_byte(name, file.version)
            self.bytes_sent += max(0, counted - before)
            if self._should_give_way():
                raise FileChangedError(f"a newer checkpoint goes before {self.checkpoint.name}")

        saved_ns = self._saved_ns if name == self.checkpoint.last_file else None
        sender.put(name, file, saved_ns or file.version[1], on_progress)
        sender.pacing.count_sent(name, file.version[0], can_grow=False, request=0)
        self._unsent.remove(name)
        self._open_files.pop(name).close()

    def _should_give_way(self) -> bool:
        """At the close time may be short, so a last save takes the link from one not half sent."""
        is_outdated = self._saves_before != self._sender.local.index.checkpoints_saved
        return self._sender.requests.is_closing and is_outdated and self.bytes_sent < self._size / 2

    def close(self) -> None:
        """Close the files that are still open."""
        while self._open_files:
            self._open_files.popitem()[1].close()
