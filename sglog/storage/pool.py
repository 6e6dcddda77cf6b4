"""The threads that all transfers of a process share.

`concurrent.futures` would not do: its pools refuse work once the main thread has ended, just when
a logger that was never closed has its last files to send.
"""

from __future__ import annotations

import collections
import contextlib
import os
import threading
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

THREADS = 32

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class _Batch:
    """One call of `in_parallel`. Its counters are guarded by the pool's lock."""

    def __init__(self, function: Callable[[Any], Any], items: Iterable[Any]) -> None:
        self.function = function
        self.waiting = collections.deque(enumerate(items))
        self.results: list[Any] = [None] * len(self.waiting)
        self.errors: dict[int, BaseException] = {}
        self.unfinished = len(self.waiting)
        self.is_done = threading.Event()


class _Pool:
    """Daemon threads that serve all batches in turn."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._batches: collections.deque[_Batch] = collections.deque()
        self._threads = 0

    def run(self, batch: _Batch) -> None:
        with self._changed:
            self._batches.append(batch)
            with contextlib.suppress(RuntimeError):  # the interpreter is exiting
                while self._threads < min(THREADS, len(batch.waiting) - 1):
                    threading.Thread(target=self._serve, name="sglog-transfer", daemon=True).start()
                    self._threads += 1
            self._changed.notify(len(batch.waiting) - 1)
        while self._run_next(batch):
            pass
        batch.is_done.wait()

    def _serve(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._batches)
                batch = self._batches[0]
                self._batches.rotate(-1)
            self._run_next(batch)

    def _run_next(self, batch: _Batch) -> bool:
        with self._changed:
            if not batch.waiting:
                return False
            index, item = batch.waiting.popleft()
            if not batch.waiting:
                self._batches.remove(batch)
        try:
            batch.results[index] = batch.function(item)
        except Exception as error:
            batch.errors[index] = error
        with self._changed:
            batch.unfinished -= 1
            if not batch.unfinished:
                batch.is_done.set()
        return True


_pool = _Pool()


def _forget_threads() -> None:
    global _pool
    _pool = _Pool()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)


def in_parallel(function: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    """Call `function` on every item, many at a time, and return the results in the items' order.

    It waits for all calls, and then raises the error of the first item that failed. The calling
    thread works on its own items too, so calls can nest, and none waits for a free thread.
    """
    batch = _Batch(function, items)
    if batch.waiting:
        _pool.run(batch)
    if batch.errors:
        raise batch.errors[min(batch.errors)]
    return batch.results
