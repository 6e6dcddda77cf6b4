"""The checkpoints that a run has where it is read from, without opening them."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from typing import Any

from sglog._util import DAMAGE_ERRORS, describe_error, log
from sglog.checkpoints import Entry, fingerprint, folders, sharded
from sglog.format import layout
from sglog.reading.results import Checkpoint
from sglog.reading.source import Source

Records = dict[str, dict[str, Any]]


def find(source: Source, records: Records, earlier_run_ns: int) -> dict[str, Checkpoint]:
    """Return the whole checkpoints by name, the oldest first. `records` has each file's last."""
    found = [
        *_files(source, records, earlier_run_ns),
        *_sharded(source),
        *_saved_by_trainers(source),
    ]
    return {item.name: item for item in sorted(found, key=lambda item: (item.time, item.name))}


def _files(source: Source, records: Records, earlier_run_ns: int) -> Iterator[Checkpoint]:
    for name in filter(layout.is_checkpoint, source.files):
        size, record, saved_ns = source.files[name], records.get(name), source.saved_ns(name)
        if saved_ns is None:  # retention has just removed it
            continue
        if record and _is_this_save(source, name, saved_ns, record.get("meta", {})):
            yield Checkpoint(name, size, record["time"], record["axis"], record["step"])
        elif record or saved_ns > earlier_run_ns:
            yield Checkpoint(name, size, saved_ns / 1e9)


def _is_this_save(source: Source, name: str, saved_ns: int, meta: dict[str, Any]) -> bool:
    """A checkpoint is uploaded ahead of its record, which would then give it an older step."""
    if saved_ns == meta.get("mtime_ns"):
        return True
    if source.folder is None or not {"bytes", "digest"} <= meta.keys():
        return False
    return fingerprint.is_save(source.folder / name, meta)  # a copy has a time of its own


def _sharded(source: Source) -> Iterator[Checkpoint]:
    """A listing has the step of its save, and so needs no record."""
    for name in (name for name in source.folders if name.endswith(layout.SHARDED_SUFFIX)):
        listing = folders.listing_name(name)
        with _skipping_damage(source, listing, "it"), contextlib.suppress(FileNotFoundError):
            if save := sharded.parse_listing(source.read(listing)):
                # The next save may have replaced `.metadata` already, with one of another size.
                sizes = {
                    f"{name}/{n}": size for n, size in save.sizes.items() if n != sharded.METADATA
                }
                if sizes.items() <= source.sizes(name).items():
                    yield Checkpoint(
                        name, sum(save.sizes.values()), save.time, save.axis, save.step
                    )


def _saved_by_trainers(source: Source) -> Iterator[Checkpoint]:
    catalogue = {}
    with _skipping_damage(source, layout.CATALOGUE, "it"), contextlib.suppress(FileNotFoundError):
        catalogue = {**json.loads(source.read(layout.CATALOGUE))}
    for name, fields in catalogue.items():
        with _skipping_damage(source, layout.CATALOGUE, repr(name)):
            entry = Entry.from_json(fields)
            whole = {name if n == "." else f"{name}/{n}": size for n, size in entry.sizes.items()}
            if whole and not entry.removed and whole.items() <= source.sizes(name).items():
                yield Checkpoint(name, sum(whole.values()), entry.time)


@contextlib.contextmanager
def _skipping_damage(source: Source, file: str, what: str) -> Iterator[None]:
    try:
        yield
    except (OSError, *DAMAGE_ERRORS) as error:
        url = source.url_of(file)
        log.warning("sglog: %s: skipped %s (%s)", url, what, describe_error(error))
