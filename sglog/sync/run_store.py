"""A store as one run sees it, while the files of an earlier run of its name are still there.

Moving a run under previous/ takes two requests a file, and the new run must not wait for that. So
it takes the name at once: it lists the earlier run's files in `layout.LEFTOVERS`, and stores its
own run.json. A listed file that has not been written since is a leftover. Leftovers are hidden
from the new run, and are moved in the background, or just before their name is needed. Each step
can be repeated, so the next launch finishes what a kill has cut short.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Container
from dataclasses import dataclass
from typing import BinaryIO

import msgspec

from sglog._util import LoggerError, NamedLocks, describe_error, log
from sglog.format import Manifest, layout, unnamed_label
from sglog.storage import FrozenFile, OnBytes, Store, StoredFile, ignore_bytes


@dataclass
class _EarlierRun:
    """One entry of the list of leftovers."""

    target: str
    """The folder under previous/ that its files go to."""
    stamps: dict[str, str]
    successors: list[str]
    """The ids of the runs that took its name. Until one has stored its run.json, it is current."""


class RunStore(Store):
    """Wraps a store, so that it shows only the files of the run with the id `run_id`."""

    def __init__(self, store: Store, run_id: str) -> None:
        self.url, self._store, self._run_id = store.url, store, run_id
        self._earlier_runs: list[_EarlierRun] = []
        self._leftovers: dict[str, str] | None = None  # with their targets; None until asked
        self._copied: set[str] = set()  # the targets that exist
        self._has_list = self._refuses_deletes = False
        self._locks = NamedLocks()

    def files(self, sent: Container[str] = ()) -> dict[str, StoredFile]:
        """Return the run's files: none of earlier runs, nor of one such as `sweep/3` in `sweep`.

        Those that it has `sent` are its own, even where they lie among such a run's.
        """
        stored = self._store.files()
        self._has_list = layout.LEFTOVERS in stored
        self._earlier_runs = self._read_list() if self._has_list else []
        self._leftovers = leftovers = {
            name: f"{earlier.target}/{name}"
            for earlier in self._earlier_runs
            for name, stamp in earlier.stamps.items()
            # Logs have names of their own, which tell them apart even in a copy of the store.
            if name in stored and (stored[name].stamp == stamp or _is_named_uniquely(name))
        }
        self._copied = stored.keys() & leftovers.values()
        manifests = (name for name in stored if name.endswith(f"/{layout.MANIFEST}"))
        foreign = (f"{layout.PREVIOUS}/", *(f"{os.path.dirname(name)}/" for name in manifests))
        return {
            name: file
            for name, file in stored.items()
            if name in sent or layout.is_media(name) or not name.startswith(foreign)
            if name not in leftovers and name != layout.LEFTOVERS
        }

    def _read_list(self) -> list[_EarlierRun]:
        try:
            data = self._store.read(layout.LEFTOVERS) or b"[]"
            listed = msgspec.json.decode(data, type=list[_EarlierRun])
        except msgspec.DecodeError as error:
            raise LoggerError(f"{self.url}/{layout.LEFTOVERS} is damaged: {error}") from None
        return [earlier for earlier in listed if self._run_id in earlier.successors]

    def leftovers(self) -> dict[str, str]:
        """Return the earlier runs' files that are still in place, each with where it is to go."""
        if self._leftovers is None:
            if self._store.saved_ns(layout.LEFTOVERS) is None:
                self._leftovers = {}
            else:
                self.files()
        assert self._leftovers is not None
        return self._leftovers

    def hand_over(self, earlier: Manifest | None, successor_id: str) -> None:
        """Declare this run's files leftovers, as of when the successor stores its run.json.

        `earlier` is this run's manifest. Without one, the files may be no run at all, but a folder
        of the user's, so only what sglog would write is moved.
        """
        files = self.files()
        stamps = {
            name: file.stamp
            for name, file in files.items()
            if earlier or layout.is_history(name) or layout.is_checkpoint(name)
        }
        runs = self._earlier_runs
        if stamps:
            target = f"{layout.PREVIOUS}/{earlier.label if earlier else unnamed_label()}"
            if stamps.pop(layout.MANIFEST, None):  # the successor's is about to replace it
                self._store.copy(layout.MANIFEST, f"{target}/{layout.MANIFEST}")
            runs = [*runs, _EarlierRun(target, stamps, [])]
            message = "sglog: the earlier run in remote storage moves to %s/%s"
            log.warning(message, self.url, target)
        for run in runs:
            run.successors.append(successor_id)
        if runs:
            self._store.write(layout.LEFTOVERS, msgspec.json.encode(runs))

    def unmoved(self) -> list[str]:
        """Return the leftovers that `vacate` has yet to deal with."""
        leftovers = self.leftovers().copy().items()
        done = self._copied if self._refuses_deletes else ()
        return [name for name, target in leftovers if target not in done]

    def vacate(self, name: str) -> None:
        """Move a file under previous/, if it is a leftover."""
        with self._locks[name]:
            if (target := self.leftovers().get(name)) is None:
                return
            if target not in self._copied:
                with contextlib.suppress(FileNotFoundError):
                    self._store.copy(name, target)
                self._copied.add(target)
            if self.delete_if_allowed(name):
                self.leftovers().pop(name, None)

    def delete_if_allowed(self, name: str) -> bool:
        """Delete a file, or return False if the store refuses deletes, which warns once."""
        try:
            if not self._refuses_deletes:
                self._store.delete(name)
        except Exception as error:
            if not self._store.is_refusal(error):
                raise
            with self._locks[layout.LEFTOVERS]:
                if not self._refuses_deletes:
                    message = (
                        "sglog: %s refuses to delete (%s), so old checkpoints and an earlier "
                        "run's files stay in place. sglog ignores them, but other programs may not."
                    )
                    log.warning(message, self.url, describe_error(error))
                self._refuses_deletes = True
        return not self._refuses_deletes

    def drop_list_if_done(self) -> None:
        """Delete the list of leftovers once none is left."""
        if self._has_list and not self.leftovers():
            self.delete_if_allowed(layout.LEFTOVERS)
            self._has_list = False

    def put(self, name: str, source: FrozenFile, saved_ns: int, on_bytes: OnBytes) -> None:
        with self._locks[name]:
            self.vacate(name)
            self._store.put(name, source, saved_ns, on_bytes)
            self.leftovers().pop(name, None)

    def write(self, name: str, data: bytes) -> None:
        with self._locks[name]:
            self.vacate(name)
            self._store.write(name, data)
            self.leftovers().pop(name, None)

    def listing(self) -> tuple[dict[str, int], list[str]]:
        files, folders = self._store.listing()
        hidden = {layout.LEFTOVERS, *self.leftovers()}
        return {name: size for name, size in files.items() if name not in hidden}, folders

    def saved_ns(self, name: str) -> int | None:
        return None if name in self.leftovers() else self._store.saved_ns(name)

    def get(self, name: str, target: BinaryIO, on_bytes: OnBytes = ignore_bytes) -> None:
        if name in self.leftovers():
            raise FileNotFoundError(f"{self.url}/{name} is an earlier run's")
        self._store.get(name, target, on_bytes)

    def copy(self, name: str, new_name: str) -> None:
        self._store.copy(name, new_name)

    def delete(self, name: str) -> None:
        self._store.delete(name)

    def child(self, name: str) -> Store:
        return self._store.child(name)

    def check(self) -> None:
        self._store.check()

    def is_refusal(self, error: BaseException) -> bool:
        return self._store.is_refusal(error)

    def abort_unfinished_uploads(self) -> None:
        self._store.abort_unfinished_uploads()


def read_manifest(store: Store) -> Manifest | None:
    """Return the run in a store, or None if there is no run.json that this release can read."""
    data = store.read(layout.MANIFEST)
    try:
        return None if data is None else Manifest.parse(data, store.url)
    except LoggerError:
        return None


def _is_named_uniquely(name: str) -> bool:
    return bool(layout.SEGMENT.fullmatch(name)) or (
        layout.is_event_file(name) and not layout.is_foreign_event_file(name)
    )
