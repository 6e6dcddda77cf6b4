"""The files that the records are written to, and keeping them going when the disk fails."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path

from sglog._util import ErrorReporter, atomic, describe_error, load_json, write_json
from sglog.format import AppendFile, Index, Journal, RollingLog, layout, move_into, unnamed_label
from sglog.writer.tensorboard import EventFile
from sglog.writer.text_log import TextLog

MAX_BACKLOG = 64 * 2**20  # how much may wait in memory for a full disk


class Outputs:
    """The journal, the event file, the text log, config.json and the saved index of an open run.

    `other_logs`, such as console.log, are flushed with them. `restore_folder` makes the folder and
    its manifest again. Only the writer thread may call the methods, except for `sync`.

    With `is_users_folder`, as for a `SummaryWriter`, a config.json of the user's own stays where it
    is, and a deleted folder comes back only when there is more to write.
    """

    def __init__(
        self,
        folder: Path,
        index: Index,
        events: EventFile,
        other_logs: Sequence[AppendFile],
        reporter: ErrorReporter,
        restore_folder: Callable[[], None],
        is_users_folder: bool = False,
    ) -> None:
        self.events, self.journal = events, Journal(folder, index.end)
        self.text_log = TextLog(folder)
        self.is_blocked = False
        """Whether the disk has refused a write since the last flush began."""
        self.dropped = 0
        """How many values there was no room for, on the disk or in the backlog."""
        # A kill may have left config.json behind the records.
        written = load_json(folder / layout.CONFIG, dict[str, object])
        self.config_changed = bool(index.configs) and written != index.configs
        """Whether the next flush is to write config.json."""
        self._folder, self._index, self._reporter = folder, index, reporter
        self._restore_folder, self._is_users_folder = restore_folder, is_users_folder
        # Events come first: after a kill they may be ahead of the journal, but never behind it.
        self._logs: list[AppendFile | RollingLog]
        self._logs = [events, *other_logs, self.journal, self.text_log]
        self._deleted = False
        self._was_whole = (folder / layout.MANIFEST).exists()
        self._saved_segment = self._synced_segment = index.end.segment

    def has_room(self) -> bool:
        """Whether more records may be queued, which is always so while the disk takes them."""
        return not self.is_blocked or sum(log.backlog for log in self._logs) < MAX_BACKLOG

    def flush(self, force_hparams: bool, check_media: Callable[[], None]) -> None:
        """Hand all that is queued to the operating system.

        Args:
            force_hparams: Write TensorBoard's hparams even if more configs may follow.
            check_media: Raises an OSError if media files wait for the disk.
        """
        was_blocked, self.is_blocked = self.is_blocked, False
        self._try(self._recover_from_deletion)
        self._try(check_media)
        self._try(self.events.add_changed_hparams, force_hparams)
        for log in self._logs:
            self._try(log.flush)
        self._try(self.events.projector.flush, force_hparams)
        self._index.end = self.journal.end
        if self.config_changed:
            self._try(self._write_config)
        if self._saved_segment != self._index.end.segment:
            self._save_index()
        if was_blocked and not self.is_blocked and self.dropped:
            message = f"{self._folder} is writable again; {self.dropped} values could not be kept."
            self._reporter.warn(f"recovered {self.dropped}", message)

    def sync(self) -> None:
        """Wait until the disk has all that was flushed. Any thread may call it."""
        segment = self._index.end.segment
        for log in self._logs:
            self._try(log.sync)
        if self._synced_segment != segment:
            atomic.sync_folder(self._folder)
            self._synced_segment = segment

    def close(self) -> None:
        """Sync what was flushed, save the index and close the files."""
        self._try(self.events.projector.close)
        self.sync()
        self._save_index()
        for log in self._logs:
            self._try(log.close)

    def _try(self, write: Callable[..., object], *args: object) -> None:
        """Call a function that writes to the disk, and report an OSError instead of raising it."""
        try:
            write(*args)
        except OSError as error:
            self.is_blocked = True
            self._reporter.fail(
                "disk",
                f"cannot write to {self._folder} ({describe_error(error)}). Training goes on; "
                f"values wait in memory, up to {MAX_BACKLOG // 2**20} MiB, until there is room.",
                error,
            )

    def _write_config(self) -> None:
        path, configs = self._folder / layout.CONFIG, self._index.configs
        tags = (load_json(path, dict[str, object]) or {}).keys()
        if path.exists() and not (tags and tags <= configs.keys()):
            if self._is_users_folder:
                self.config_changed = False
                return
            # Hugging Face's save_pretrained, for one, writes a file of this name.
            target = self._folder / layout.FILES / unnamed_label()
            move_into(self._folder, layout.CONFIG, target)
            self._reporter.warn(str(target), f"{path} is sglog's, so yours is now in {target}.")
        write_json(path, configs)
        self.config_changed = False

    def _recover_from_deletion(self) -> None:
        if not self._deleted and (self._folder / layout.MANIFEST).exists():
            self._was_whole = True
            return
        if not self._was_whole:  # the disk has been full from the start
            return self._restore_folder()
        if self._is_users_folder and not (self._deleted or self.journal.backlog):
            return
        self._deleted, index = True, self._index
        self._restore_folder()
        self.config_changed = bool(index.configs)
        self._reporter.fail(
            "folder deleted",
            f"{self._folder} was deleted, and logging goes on in a new one. The open logs are "
            f"restored. Up to {index.media_files} media files, {len(index.checkpoints)} "
            "checkpoints and any older log files could not be kept, unless they were uploaded.",
        )
        for log in self._logs:
            log.restore()
        self._deleted = False

    def _save_index(self) -> None:
        if not self.is_blocked and not self.dropped:  # else it would describe unwritten records
            self._saved_segment = self._index.end.segment
            with contextlib.suppress(OSError):
                self._index.save(self._folder)
