"""The threads that all transfers of a process share.

`concurrent.futures` would not do: its pools refuse work once the main thread has ended, just when
a logger that was never closed has its last files to send. There are no locks here, because a
signal handler that closes a run can interrupt the main thread anywhere.
"""

from __future__ import annotations

import collections
import contextlib
import os
import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

THREADS = 32
_IDLE_SECONDS = 0.2

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class _Pool:
    """Daemon threads that start on demand, and end when idle unless they are kept ready."""

    def __init__(self) -> None:
        self.tasks: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self.threads: set[threading.Thread] = set()
        self.keepers: set[object] = set()

    def add_threads(self, count: int) -> None:
        with contextlib.suppress(RuntimeError):  # Python is exiting, or the system has no more
            for _ in range(min(count, THREADS - len(self.threads))):
                thread = threading.Thread(target=self._serve, name="sglog-transfer", daemon=True)
                thread.start()
                self.threads.add(thread)

    def _serve(self) -> None:
        while True:
            try:
                self.tasks.get(timeout=None if self.keepers else _IDLE_SECONDS)()
            except queue.Empty:
                if not self.keepers:
                    break
        self.threads.discard(threading.current_thread())


_pool = _Pool()

if hasattr(os, "register_at_fork"):  # a child has none of its parent's threads
    os.register_at_fork(after_in_child=lambda: _Pool.__init__(_pool))


@contextlib.contextmanager
def threads_kept_ready() -> Iterator[None]:
    """Start all threads and keep them for a block that may last until the interpreter exits.

    From Python 3.12 none can be started then, so the last transfers would go one at a time.
    """
    _pool.keepers.add(keeper := object())
    try:
        _pool.add_threads(THREADS)
        yield
    finally:
        _pool.keepers.discard(keeper)
        for _ in range(len(_pool.threads)):
            _pool.tasks.put(lambda: None)  # so that each starts to count its idle time


class _Batch(Generic[_Item, _Result]):
    """The items of one call of `in_parallel`, and what has become of them."""

    def __init__(self, function: Callable[[_Item], _Result], items: Iterable[_Item]) -> None:
        self._function = function
        self.waiting = collections.deque(enumerate(items))
        self.results: list[Any] = [None] * len(self.waiting)
        self.errors: dict[int, BaseException] = {}
        self.finished: queue.SimpleQueue[None] = queue.SimpleQueue()

    def run_next(self, caught: type[BaseException]) -> bool:
        """Run one item. Returns False if none was left to begin."""
        try:
            index, item = self.waiting.popleft()
        except IndexError:
            return False
        try:
            self.results[index] = self._function(item)
        except caught as error:
            self.errors[index] = error
        self.finished.put(None)
        return True

    def take_turn(self) -> None:
        """Run one item on a thread of the pool, and queue up again behind the other batches."""
        if self.run_next(BaseException) and self.waiting:
            _pool.tasks.put(self.take_turn)


def in_parallel(
    function: Callable[[_Item], _Result], items: Iterable[_Item], limit: int = THREADS
) -> list[_Result]:
    """Call `function` on every item, up to `limit` at a time, and return the results in order.

    It waits for all calls, and then raises the error of the first item that failed. The calling
    thread works on its own items too, so calls can nest, and none waits for a free thread.
    """
    batch = _Batch(function, items)
    helpers = min(limit, len(batch.waiting)) - 1
    _pool.add_threads(helpers)
    for _ in range(helpers):
        _pool.tasks.put(batch.take_turn)
    try:
        while batch.run_next(Exception):
            pass
        for _ in batch.results:
            batch.finished.get()
    finally:
        batch.waiting.clear()  # after Ctrl-C
    if batch.errors:
        raise batch.errors[min(batch.errors)]
    return batch.results
