"""`fork_run`: the steps of a fork, from finding the checkpoint to naming the new folder."""

from __future__ import annotations

import dataclasses
import heapq
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from sglog._util import MissingFileError, atomic, is_safe_path, log
from sglog.forking.files import DamagedCheckpointError, InheritedFiles
from sglog.forking.history import HistoryCopier
from sglog.forking.lineage import Lineage
from sglog.format import (
    FILE_KINDS,
    Index,
    Manifest,
    Parent,
    Record,
    journal,
    layout,
    new_run_id,
    segments,
)
from sglog.reading import Checkpoint, checkpoints, identity
from sglog.reading.source import Source

_NAMED_IN_AN_ERROR = 10


@dataclasses.dataclass(frozen=True)
class Fork:
    """A new run, and what it has inherited."""

    id: str
    folder: Path
    parent: Parent
    records: int
    files: list[str]
    """The names of its checkpoints and added files."""


def fork_run(location: str, folder: Path, at: str | None = None) -> Fork:
    """Make a new run in `folder` from the run at `location`. It appears whole or not at all.

    Args:
        location: The parent's folder, or its URL in storage. It may be live.
        folder: A folder that is empty or does not exist.
        at: The checkpoint whose history to inherit. By default, all history and all checkpoints.

    Raises:
        FileNotFoundError: There is no such run or checkpoint.
        LoggerError: The checkpoint is damaged, or storage cannot be read.
        ValueError: `folder` cannot take a new run.
    """
    source, folder = Source.at(location), Path(os.path.abspath(folder))
    parent = _read_parent(source)
    _check_target(folder, source)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=atomic.TEMPORARY_PREFIX, dir=folder.parent) as scratch:
        staging, parents_journal = Path(scratch, "run"), Path(scratch, "journal")
        (staging / layout.PRIVATE).mkdir(parents=True)
        files = InheritedFiles(source, staging)
        name = _copy_checkpoints(source, parent, files, at)
        # Listed again: a live run's records must not end before the checkpoints that were copied.
        source = Source.at(location)
        source.download_files(segments(source).values(), parents_journal)

        def read_records() -> Iterator[Record]:
            return journal.read(parents_journal, paths_within=staging)

        file_records = _file_records(parents_journal, read_records(), source)
        point = name and files.fork_point(name, files.record_of(name, file_records[name]))
        _copy_added_files(files, file_records, point.time if point else None, source)
        inherited = [r for n in files.times if (r := files.record_of(n, file_records[n]))]
        lineage = Lineage(read_records, _resume_times(parent), point or None)
        in_order = sorted(inherited, key=lambda record: record.position)
        records = heapq.merge(lineage, in_order, key=lambda record: record.position)
        count = HistoryCopier(source, staging).copy(records, Index.load(parents_journal).best)

        origin = Parent(id=parent.id, location=source.url, checkpoint=name)
        manifest = _new_manifest(parent, origin, folder.name)
        manifest.write(staging)
        os.rename(staging, folder)
    atomic.sync_folder(folder.parent)
    return Fork(manifest.id, folder, origin, count, list(files.times))


def _read_parent(source: Source) -> Manifest:
    manifest = identity.read_manifest(source)
    if manifest is None:
        raise MissingFileError(
            f"{source.url} is not an sglog run: its {layout.MANIFEST} is missing or damaged. "
            "`sglog ls` lists the runs in a folder."
        )
    if not (segments(source) or manifest.settings.save_logs_remote):
        raise MissingFileError(f"{source.url} has no records, since save_logs_remote was off")
    return manifest


def _check_target(folder: Path, source: Source) -> None:
    if source.folder and folder.resolve().is_relative_to(source.folder.resolve()):
        raise ValueError(f"{folder} is within the run that it would be forked from")
    if os.path.lexists(folder) and (folder.is_symlink() or folder.is_file() or os.listdir(folder)):
        raise ValueError(f"{folder} exists already. Name a new folder, or an empty one.")


def _copy_checkpoints(
    source: Source, parent: Manifest, files: InheritedFiles, at: str | None
) -> str | None:
    """Copy the checkpoint that `at` means and return its name, or else copy all that are whole."""
    found = checkpoints.find(source, {}, parent.earlier_run_ns)
    if at is None:
        for checkpoint in found.values():
            try:
                files.copy_checkpoint(checkpoint)
            except DamagedCheckpointError as error:
                log.warning("sglog: %s. It is left out.", error)
        return None
    name = _name_of(at, source, found)
    if name in found:
        files.copy_checkpoint(found[name])
    else:
        files.copy_added(name)
    return name


def _name_of(given: str, source: Source, found: dict[str, Checkpoint]) -> str:
    """Read `--at`: a name in the run, a tag, a step, a trainer's file name, or a path or URL."""
    whole = given.rstrip("/") if source.folder is None else os.path.abspath(given)
    root = source.url + ("/" if source.folder is None else os.sep)
    text = whole.removeprefix(root) if whole.startswith(root) else given.rstrip("/")
    tags = [text, f"ckpt_{text}"] if text.isdecimal() else [text]
    saves = {name(tag) for tag in tags for name in (layout.checkpoint_name, layout.sharded_name)}
    meant = [name for name in found if name in saves or name.endswith(f"/{text}")]
    if text in found or len(meant) == 1:
        return text if text in found else meant[0]
    if meant:
        raise ValueError(f"--at {given} can mean {' or '.join(meant)}")
    if is_safe_path(text) and not layout.is_reserved(text) and source.sizes(text):
        return text
    newest = list(found)[-_NAMED_IN_AN_ERROR:]
    listed = f"{'its newest are' if len(found) > len(newest) else 'it has'} {', '.join(newest)}"
    raise MissingFileError(
        f"{source.url} has no checkpoint {given!r}: {listed if found else 'it has none'}"
    )


def _file_records(
    folder: Path, records: Iterator[Record], source: Source
) -> dict[str, list[Record]]:
    """Return the records that tell of each file, and warn of the lines that are no records."""
    by_name, damaged = defaultdict(list), journal.count(folder)
    for record in records:
        damaged -= 1
        if record.kind in FILE_KINDS:
            by_name[record.tag].append(record)
    if damaged:
        log.warning("sglog: %s has %d damaged records, which are left out", source.url, damaged)
    return by_name


def _copy_added_files(
    files: InheritedFiles, records: dict[str, list[Record]], until: float | None, source: Source
) -> None:
    """Copy what `add_file` had added by the time `until`, unless that was added again later."""
    for name, (*_, last) in [item for item in records.items() if item[1]]:
        is_added = last.kind == "file" and "checkpoint" not in last.meta
        if not is_added or name in files.times or (until is not None and last.time > until):
            continue
        try:
            files.copy_added(name)
        except FileNotFoundError:
            log.warning("sglog: %s lacks the added file %s, which is left out", source.url, name)


def _resume_times(parent: Manifest) -> list[float]:
    return sorted(datetime.fromisoformat(item.started).timestamp() for item in parent.launches[1:])


def _new_manifest(parent: Manifest, origin: Parent, name: str) -> Manifest:
    """Return the fork's manifest. It names no storage, so that no sync can touch the parent's."""
    settings = dataclasses.replace(parent.settings, storage_location="local")
    manifest = Manifest.new(new_run_id(), parent.project_name, name, settings)
    manifest.parent = origin
    manifest.default_names = [key for key in parent.default_names if key == "project_name"]
    manifest.begin_launch(False, settings)
    has_end = origin.checkpoint is None and parent.status != "running"
    manifest.end_launch(parent.status if has_end else "interrupted")
    return manifest
