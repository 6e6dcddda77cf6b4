"""The thread that takes encoding and disk work off the training loop."""

from __future__ import annotations

import collections
import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from sglog._util import ErrorReporter, SignalSafeEvent, describe_error
from sglog.values import Call, PendingScalar, ScalarCall
from sglog.writer.device_scalars import POLL_SECONDS, DeviceScalarPoller
from sglog.writer.inbox import Inbox
from sglog.writer.recorder import Recorder

MAX_QUEUED_BYTES = 256 * 2**20
MAX_QUEUED_CALLS = 2**16
TICK_SECONDS = 0.2
_BYTES_A_VALUE = 1024  # more than one takes, so that at most 262,144 numbers wait
_NUMBERS_A_BATCH = 2048


@dataclass(slots=True)
class _Queued:
    call: Call
    size: int
    is_pending: bool


@dataclass
class _Barrier:
    durable: bool
    last: bool = False
    passed: SignalSafeEvent = field(default_factory=SignalSafeEvent)


class Writer:
    """A queue of calls, and the thread that passes them to a `Recorder`.

    Submitting takes no lock, so any thread may do it and a signal may interrupt it.
    """

    def __init__(
        self,
        recorder: Recorder,
        inbox: Inbox,
        reporter: ErrorReporter,
        on_flush: Callable[[], None],
    ) -> None:
        self._recorder = recorder
        self._inbox = inbox
        self._reporter = reporter
        self._on_flush = on_flush
        self._device_scalars = DeviceScalarPoller(reporter)
        self._queue: collections.deque[ScalarCall | _Queued | _Barrier] = collections.deque()
        self._wake = SignalSafeEvent()
        self._submitted: dict[int, int] = collections.defaultdict(int)  # bytes, by thread
        self._finished = 0
        self._closed = self._is_behind = False
        self._thread = threading.Thread(target=self._run, name="sglog-writer", daemon=True)

    def start(self) -> None:
        """Start the thread."""
        self._thread.start()

    def submit_number(self, number: ScalarCall) -> None:
        """Queue one scalar. Waits only while the queue is full."""
        self._queue.append(number)
        if len(self._queue) > MAX_QUEUED_CALLS:
            self._wait_for_room(0)

    def submit(self, call: Call) -> None:
        """Queue a call. Waits only while the queue is full."""
        size, is_pending = _BYTES_A_VALUE * (len(call.values) or 1), False
        for _, payload in call.values:
            if type(payload) is not float:
                size += payload.nbytes  # type: ignore[union-attr]
                is_pending = is_pending or isinstance(payload, PendingScalar)
        self._submitted[threading.get_ident()] += size
        self._queue.append(_Queued(call, size, is_pending))
        if size > 2**18:  # small calls wait for the tick: waking a thread costs more than they do
            self._wake.set()
        self._wait_for_room(size)

    def _wait_for_room(self, own_size: int) -> None:
        while self._is_full(own_size) and self._queue and self._can_wait():
            self._wake.set()
            time.sleep(0.002)

    def _is_full(self, own_size: int) -> bool:
        others = sum(list(self._submitted.values())) - self._finished - own_size
        return others > MAX_QUEUED_BYTES or len(self._queue) > MAX_QUEUED_CALLS

    def limit_wait_for_devices(self, seconds: float) -> None:
        """Give up on the scalars of a GPU once it has been silent for this long."""
        self._device_scalars.timeout = min(self._device_scalars.timeout, seconds)

    def _can_wait(self) -> bool:
        # A log handler may call the logger from the writer's own thread.
        return self._thread.is_alive() and threading.current_thread() is not self._thread

    def flush(self, durable: bool = True) -> None:
        """Return when all that was submitted is written."""
        self._pass(_Barrier(durable))

    def close(self) -> None:
        """Write all that was submitted, close the files and end the thread."""
        self._pass(_Barrier(durable=True, last=True))

    def _pass(self, barrier: _Barrier) -> None:
        self._queue.append(barrier)
        self._wake.set()
        while self._can_wait() and not barrier.passed.wait(TICK_SECONDS):
            continue

    def _run(self) -> None:
        while not self._closed:
            self._wake.wait(0 if self._is_behind else TICK_SECONDS)
            barrier = self._record_for_a_tick()
            self._safely(self._flush, barrier)
            if barrier is not None:
                self._closed = barrier.last
                barrier.passed.set()

    def _record_for_a_tick(self) -> _Barrier | None:
        """Other processes' calls are merged in by time: a step out of order reads as a restart."""
        count = len(self._queue)
        self._safely(self._inbox.receive, time.time())
        deadline, self._is_behind = time.monotonic() + TICK_SECONDS, True
        while count:
            item = self._queue[0]
            if isinstance(item, _Barrier):
                self._queue.popleft()
                self._record_received(math.inf)
                return item
            if isinstance(item, _Queued):
                count -= self._record_call(item)
            else:
                self._record_received(item[-1])
                most = 1 if self._inbox.calls else min(count, _NUMBERS_A_BATCH)
                count -= self._record_numbers(most)
            if time.monotonic() > deadline:
                return None
        self._record_received(math.inf)
        self._is_behind = False  # what has come meanwhile can wait: a round costs more than it
        return None

    def _record_call(self, item: _Queued) -> int:
        """The calls behind one that waits for its GPU wait too, so that all stay in order."""
        call = self._device_scalars.collect(item.call) if item.is_pending else item.call
        if call is None:
            time.sleep(POLL_SECONDS)
            return 0
        self._queue.popleft()
        self._record_received(call.time)
        self._safely(self._recorder.record, call)
        self._finished += item.size
        return 1

    def _record_numbers(self, most: int) -> int:
        numbers, calls = [], self._queue
        for _ in range(most):
            if type(calls[0]) is not tuple:
                break
            numbers.append(calls.popleft())
        self._safely(self._recorder.record_numbers, numbers)
        return len(numbers)

    def _record_received(self, until: float) -> None:
        calls = self._inbox.calls
        while calls and calls[0].time <= until:
            self._safely(self._recorder.record, calls.popleft())

    def _flush(self, barrier: _Barrier | None) -> None:
        if is_last := barrier is not None and barrier.last:
            self._recorder.close()
        else:
            self._recorder.flush(barrier is not None and barrier.durable)
        if not self._recorder.waiting and not self._inbox.calls:
            self._safely(self._inbox.acknowledge, is_last)
        self._on_flush()

    def _safely(self, work: Callable[..., object], *args: object) -> None:
        try:
            work(*args)
        except Exception as error:
            self._reporter.fail(
                "writer", f"could not write the run: {describe_error(error)}", error
            )
