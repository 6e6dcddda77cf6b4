"""The old media and event files of a resumed run, which are fetched while it trains."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from sglog._util import ErrorReporter, NamedLocks
from sglog.format import layout
from sglog.storage import Store, in_parallel
from sglog.sync.worker import Worker

_FILES_A_BATCH = 64
_PAUSED_SECONDS = 0.1


class DeferredFiles:
    """Files that are only in storage so far. Whoever needs one first calls `fetch`."""

    def __init__(self, store: Store, folder: Path, names: Iterable[str]) -> None:
        self.store, self.folder = store, folder
        self._names = dict.fromkeys(sorted(names))  # which puts the event files first
        self._locks = NamedLocks()
        self._fetched: list[str] = []
        self._on_fetched: Callable[[str], None] = self._fetched.append
        self.bytes_fetched = 0

    def __len__(self) -> int:
        return len(self._names)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def event_files(self) -> list[str]:
        """Return the names of the event files that are still to come."""
        return list(filter(layout.is_event_file, self._names.copy()))

    def report_to(self, on_fetched: Callable[[str], None]) -> None:
        """Have `on_fetched` told of each file that has arrived, and of each one that will."""
        self._on_fetched = on_fetched
        for name in self._fetched:
            on_fetched(name)

    def fetch(self, path: Path) -> None:
        """Return once a file of the run folder is there, if it is one that is still to come."""
        if self._names:
            self._fetch(path.relative_to(self.folder).as_posix())

    def fetch_batch(self) -> None:
        """Fetch the next few files, in parallel."""
        in_parallel(self._fetch, list(itertools.islice(self._names.copy(), _FILES_A_BATCH)))

    def _fetch(self, name: str) -> None:
        with self._locks[name]:
            if name in self._names:
                with contextlib.suppress(FileNotFoundError):  # storage has lost it meanwhile
                    is_durable = layout.is_event_file(name)
                    self.store.download(name, self.folder / name, is_durable, self._count)
                    self._on_fetched(name)
                del self._names[name]

    def _count(self, count: int) -> None:
        self.bytes_fetched += count


class BackgroundRestore(Worker):
    """The thread that fetches all deferred files."""

    def __init__(self, files: DeferredFiles, reporter: ErrorReporter) -> None:
        super().__init__(files.store.url, files.folder, reporter)
        self._files = files
        self._pauses: list[None] = []

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Leave the link to a download that training is waiting for."""
        self._pauses.append(None)
        try:
            yield
        finally:
            self._pauses.pop()

    def work(self) -> bool:
        self.again_in = _PAUSED_SECONDS if self._pauses else 0
        if not self._pauses:
            self._files.fetch_batch()
        return not self._files

    def error_message(self) -> str:
        return f"cannot fetch the run's earlier media from {self.name}"

    def advice(self) -> str:
        return "Training goes on, and sglog keeps trying, also at the next resume."

    def progress(self) -> object:
        return len(self._files), self._files.bytes_fetched
