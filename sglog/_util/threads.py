"""Two helpers for threads: a time limit on a call that may hang, and a lock for each name."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


class NoAnswerError(TimeoutError):
    """A call that was given to `call_within` has not returned in time."""


def call_within(seconds: float, function: Callable[[], T]) -> T:
    """Return `function()`, or raise NoAnswerError after `seconds`.

    Nothing can interrupt a call into a hung mount, so it is left running on a thread of its own.
    It must therefore change nothing that the caller goes on to use.
    """
    outcome: Future[T] = Future()

    def call() -> None:
        try:
            outcome.set_result(function())
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=call, name="sglog-probe", daemon=True)
    thread.start()
    thread.join(seconds)
    if not outcome.done():
        raise NoAnswerError(f"no answer in {seconds:g} s")
    return outcome.result()


class NamedLocks:
    """Gives the same lock for the same name, for as long as any thread refers to it."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._locks: weakref.WeakValueDictionary[str, threading.RLock]
        self._locks = weakref.WeakValueDictionary()

    def __getitem__(self, name: str) -> threading.RLock:
        with self._guard:
            return self._locks.setdefault(name, threading.RLock())
