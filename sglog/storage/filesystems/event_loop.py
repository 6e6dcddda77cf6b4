"""An event loop for fsspec's asynchronous clients that still works while the interpreter exits.

A loop looks up host names on a `ThreadPoolExecutor`, which refuses work once the main thread has
ended. So fsspec's own loop could not open a connection for a run's last files.
"""

from __future__ import annotations

import asyncio
import functools
import os
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any


class _DaemonExecutor(ThreadPoolExecutor):
    """Runs calls on one daemon thread. asyncio accepts only a subclass of its usual executor."""

    def __init__(self) -> None:
        super().__init__()
        self._calls: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]]] = queue.SimpleQueue()
        threading.Thread(target=self._serve, name="sglog-lookups", daemon=True).start()

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        self._calls.put((future, functools.partial(fn, *args, **kwargs)))
        return future

    def _serve(self) -> None:
        while True:
            future, call = self._calls.get()
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(call())
                except Exception as error:
                    future.set_exception(error)


def running_loop() -> asyncio.AbstractEventLoop:
    """Return this process's loop, which runs on a daemon thread from the first call on."""
    return _loop_of(os.getpid())


@functools.cache
def _loop_of(pid: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    loop.set_default_executor(_DaemonExecutor())
    threading.Thread(target=loop.run_forever, name="sglog-event-loop", daemon=True).start()
    return loop
