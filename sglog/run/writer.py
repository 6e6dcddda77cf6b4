"""The thread that takes encoding and disk work off the training loop."""

from __future__ import annotations

import collections
import contextlib
import math
import queue
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from sglog.run.inbox import Inbox
from sglog.run.recorder import Recorder
from sglog.trouble import Trouble, reason
from sglog.values.payload import Call

MAX_QUEUED_BYTES = 256 * 2**20
TICK_SECONDS = 0.2
_BYTES_A_VALUE = 1024  # more than one takes, so that at most 262,144 numbers wait


@dataclass
class _Barrier:
    durable: bool
    last: bool = False
    # SimpleQueue is the one primitive that is safe to use from a signal handler.
    passed: queue.SimpleQueue[None] = field(default_factory=queue.SimpleQueue)


class Writer:
    """`submit` takes no lock, so any thread may call it and a signal may interrupt it."""

    def __init__(
        self, recorder: Recorder, inbox: Inbox, trouble: Trouble, on_flush: Callable[[], None]
    ) -> None:
        self._recorder = recorder
        self._inbox = inbox
        self._trouble = trouble
        self._on_flush = on_flush
        self._queue: collections.deque[tuple[Call, int] | _Barrier] = collections.deque()
        self._wake: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._submitted: dict[int, int] = collections.defaultdict(int)  # bytes, by thread
        self._finished = 0
        self._closed = False
        self._thread = threading.Thread(target=self._run, name="sglog-writer", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def submit(self, call: Call) -> None:
        size = _BYTES_A_VALUE * (len(call.values) or 1)
        for _, payload in call.values:
            if not isinstance(payload, float):
                size += payload.nbytes
        self._submitted[threading.get_ident()] += size
        self._queue.append((call, size))
        if size > 2**18:  # small calls wait for the tick: waking a thread costs more than they do
            self._wake.put(None)
        while self._queued() > MAX_QUEUED_BYTES + size and self._queue and self._can_wait():
            self._wake.put(None)
            time.sleep(0.002)

    def _queued(self) -> int:
        return sum(list(self._submitted.values())) - self._finished

    def _can_wait(self) -> bool:
        # A log handler may call the logger from the writer's own thread.
        return self._thread.is_alive() and threading.current_thread() is not self._thread

    def flush(self, durable: bool = True) -> None:
        """Return when all that was submitted is written."""
        self._pass(_Barrier(durable))

    def close(self) -> None:
        self._pass(_Barrier(durable=True, last=True))

    def _pass(self, barrier: _Barrier) -> None:
        self._queue.append(barrier)
        self._wake.put(None)
        while self._can_wait():
            with contextlib.suppress(queue.Empty):
                return barrier.passed.get(timeout=TICK_SECONDS)

    def _run(self) -> None:
        while not self._closed:
            with contextlib.suppress(queue.Empty):
                self._wake.get(timeout=0 if self._queue else TICK_SECONDS)
            while not self._wake.empty():
                self._wake.get()
            barrier = self._record_for_a_tick()
            self._safely(self._flush, barrier)
            if barrier is not None:
                self._closed = barrier.last
                barrier.passed.put(None)

    def _record_for_a_tick(self) -> _Barrier | None:
        """Other processes' calls are merged in by time: a step out of order reads as a restart."""
        count = len(self._queue)
        self._safely(self._inbox.receive)
        deadline = time.monotonic() + TICK_SECONDS
        for _ in range(count):
            item = self._queue.popleft()
            if isinstance(item, _Barrier):
                self._record_received(math.inf)
                return item
            if self._inbox.calls:
                self._record_received(item[0].time)
            self._safely(self._recorder.record, item[0])
            self._finished += item[1]
            if time.monotonic() > deadline:
                return None
        self._record_received(math.inf)
        return None

    def _record_received(self, until: float) -> None:
        calls = self._inbox.calls
        while calls and calls[0].time <= until:
            self._safely(self._recorder.record, calls.popleft())

    def _flush(self, barrier: _Barrier | None) -> None:
        if barrier is not None and barrier.last:
            self._recorder.close()
        else:
            self._recorder.flush(barrier is not None and barrier.durable)
        if not self._recorder.waiting and not self._inbox.calls:
            self._safely(self._inbox.acknowledge)
        self._on_flush()

    def _safely(self, work: Callable[..., None], *args: object) -> None:
        try:
            work(*args)
        except Exception as error:
            self._trouble.fail("writer", f"could not write the run: {reason(error)}", error)
