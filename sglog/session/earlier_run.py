"""Setting an earlier run aside, so that it is neither mixed with the new one nor lost."""

from __future__ import annotations

import contextlib
import filecmp
import os
import sys
from pathlib import Path

from sglog._util import atomic, log
from sglog.checkpoints import delete_save, trainer_checkpoints
from sglog.format import Index, layout, move_into, new_previous_folder

# sglog replaces checkpoints, which leaves a hard link alone, but a user's own torch.save would
# write through one. So small checkpoints are copied, and only large ones are linked.
_COPY_BELOW = 64 * 2**20


def set_aside(folder: Path) -> int | None:
    """Move sglog's own files under previous/; the user's stay where they are.

    Checkpoints and added files stay too, for the new run to start from, and are copied there.

    Returns when the earlier run last wrote, in nanoseconds, or None if there was none.
    """
    has_manifest = (folder / layout.MANIFEST).exists()
    names = os.listdir(folder)
    index = Index.load(folder)
    added = index.files
    moved = [name for name in names if layout.is_history(name) and name != layout.MANIFEST]
    if not has_manifest and layout.CONFIG in moved:  # the user's own
        moved.remove(layout.CONFIG)
    if not index.has_kind("embedding") and layout.PROJECTOR_CONFIG in moved:
        moved.remove(layout.PROJECTOR_CONFIG)  # another writer's, whose files stay too
    if has_manifest:
        media = (f"{layout.MEDIA}/{path.name}" for path in (folder / layout.MEDIA).glob("*"))
        moved += filter(layout.MEDIA_FOLDER.fullmatch, media)
        moved += [layout.WANDB_CLIENT, layout.MIRRORS, layout.INBOX]
        moved += [layout.VERSIONS, layout.LISTINGS, layout.CATALOGUE]
        moved += [name for name, source in added.items() if source]
        moved += [layout.INDEX, layout.LEDGER, layout.MANIFEST]  # last: a kill leaves it resumable
        moved.insert(0, layout.LEASES)  # first, so that a follower stops before a file is gone
    moved = [name for name in moved if (folder / name).exists()]
    copied = [name for name in names if layout.is_checkpoint(name)]
    for name in added.keys() - moved:
        copied += layout.file_names(folder, folder / name)
    copied = [name for name in set(copied) if (folder / name).is_file()]
    copied = [name for name in copied if not _is_in_previous(folder, name)]
    if not moved and not copied:
        return None

    last_write = max((folder / name).stat().st_mtime_ns for name in moved + copied)
    target = new_previous_folder(folder)
    trainers = trainer_checkpoints.read(folder)
    for name in copied:
        is_small = (folder / name).stat().st_size < _COPY_BELOW
        (atomic.copy if is_small else atomic.link_or_copy)(folder / name, target / name)
    for name in moved:
        move_into(folder, name, target)
    for name in trainers:
        _break_hard_links(target / name)
    log.warning("sglog: the earlier run in this folder is now in %s", target)
    return last_write


def move_aside_whole(folder: Path) -> None:
    """Set the run aside, and leave none of its checkpoints for another run to take for its own."""
    saves = [*Index.load(folder).checkpoints, *filter(layout.is_checkpoint, os.listdir(folder))]
    set_aside(folder)
    for name in saves:  # previous/ has their copies
        delete_save(folder, name)


def _break_hard_links(checkpoint: Path) -> None:
    """Replace hard links by copies, since the next run's trainer would write through them."""
    for name in layout.file_names(checkpoint, checkpoint):
        with contextlib.suppress(OSError):  # with no room for a copy, the link has to do
            if (checkpoint / name).stat().st_nlink > 1:
                atomic.copy(checkpoint / name, checkpoint / name)


def _is_in_previous(folder: Path, name: str) -> bool:
    """Return whether this very file was set aside with a still earlier run."""
    copies = (run / name for run in (folder / layout.PREVIOUS).glob("*"))
    return any(_is_copy(folder / name, copy) for copy in copies if copy.is_file())


def _is_copy(path: Path, copy: Path) -> bool:
    """Return whether `copy` was made from the file as it is now."""
    ours, theirs = path.stat(), copy.stat()
    if ours.st_size != theirs.st_size or ours.st_mtime_ns > theirs.st_mtime_ns:
        return False
    # On a mount that refuses utime, a copy is later than its original.
    return ours.st_mtime_ns == theirs.st_mtime_ns or filecmp.cmp(path, copy, shallow=False)


def offer_to_delete_event_files(folder: Path) -> None:
    """On a terminal, ask whether to delete the folder's event files: `tb_files_user_prompt`."""
    paths = [folder / name for name in sorted(os.listdir(folder)) if layout.is_event_file(name)]
    if not paths or sys.stdin is None or not sys.stdin.isatty():
        return
    try:
        answer = input(f"Delete the earlier run's {len(paths)} event file(s) in {folder}? [y/N] ")
    except EOFError:
        return
    if answer.strip().lower() in ("y", "yes"):
        for path in paths:
            path.unlink()
