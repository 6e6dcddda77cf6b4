"""The writer thread, which takes calls from a queue and has them recorded, a round at a time.

A round ends with a flush, and comes at least every tick. The thread never waits long: media is
encoded in the lanes of `media.py`, and the disk is synced by the thread that asks for it.
"""

from __future__ import annotations

import collections
import itertools
import math
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from sglog._util import ErrorReporter, SignalSafeEvent, describe_error
from sglog.values import SYSTEM_AXIS, Call, PendingScalar, ScalarCall, ScalarsCall, is_media
from sglog.writer.checks import Check
from sglog.writer.device_scalars import POLL_SECONDS, DeviceScalarPoller
from sglog.writer.inbox import Inbox
from sglog.writer.media import Fence, MediaJob
from sglog.writer.recorder import Recorder

MAX_QUEUED_BYTES = 256 * 2**20  # of media, and as much again of all else
MAX_QUEUED_CALLS = 2**16
TICK_SECONDS = 0.2
# How long after its call media keeps its place among the records. Most is ready by then, so that
# the values of one step lie together, and make one row in W&B.
IN_ORDER_SECONDS = 0.5
_BYTES_A_VALUE = 1024  # more than one takes, so that at most 262,144 numbers wait
_NUMBERS_A_BATCH = 2048


@dataclass(slots=True)
class _QueuedCall:
    """A call in the queue, with what it counts towards the limits."""

    call: Call
    size: int = 0
    media_size: int = 0
    has_device_scalars: bool = False
    submitted: float = field(default_factory=time.monotonic)


@dataclass(eq=False)
class _Barrier:
    """A request to be told when all calls before it in the queue are written."""

    durable: bool
    media_deadline: float
    is_last: bool = False
    passed: SignalSafeEvent = field(default_factory=SignalSafeEvent)


class _ByteCounter:
    """A sum that any thread may change without a lock, because each has a term of its own."""

    def __init__(self) -> None:
        self._terms: dict[int, int] = collections.defaultdict(int)

    def add(self, count: int) -> None:
        self._terms[threading.get_ident()] += count

    def total(self) -> int:
        return sum(self._terms.copy().values())


class Writer:
    """A queue of calls, and the thread that passes them to a `Recorder`.

    Submitting takes no lock, so any thread may do it and a signal may interrupt it. It waits only
    while the queue is full, and a queue that is full of media holds up only more media.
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
        self._queue: collections.deque[ScalarCall | ScalarsCall | _QueuedCall | _Barrier]
        self._queue = collections.deque()
        self._queued_bytes, self._queued_media_bytes = _ByteCounter(), _ByteCounter()
        self._wake = SignalSafeEvent()
        self._barriers: dict[_Barrier, Fence] = {}  # those that have left the queue
        self._received_media: list[MediaJob] = []  # from the inbox, and not yet recorded
        self._media_deadline = math.inf
        self._round_start = self._last_own_call = self._last_received_call = 0.0
        self._checks: Sequence[Check] = ()
        self._is_behind = self._is_closing = self._is_closed = False
        self._thread = threading.Thread(target=self._run, name="sglog-writer", daemon=True)

    def start(self, checks: Sequence[Check]) -> None:
        """Start the thread, and those of the media lanes. It runs `checks` before each flush."""
        self._checks = checks
        self._recorder.media.start()
        self._thread.start()

    def last_calls(self) -> tuple[float, float]:
        """Return the time of the latest call that a round has seen, here and from elsewhere."""
        return self._last_own_call, self._last_received_call

    def submit_number(self, number: ScalarCall) -> None:
        """Queue one scalar."""
        self._queue.append(number)
        if len(self._queue) > MAX_QUEUED_CALLS:
            self._wait_for_room(0)

    def submit_scalars(self, call: ScalarsCall) -> None:
        """Queue a call that has only numbers."""
        size = _BYTES_A_VALUE * len(call.values)
        self._queued_bytes.add(size)
        self._queue.append(call)
        self._wait_for_room(size)

    def submit(self, call: Call) -> None:
        """Queue any call."""
        item = _QueuedCall(call, size=_BYTES_A_VALUE * (len(call.values) or 1))
        for _, payload in call.values:
            if isinstance(payload, PendingScalar):
                item.has_device_scalars = True
            elif isinstance(payload, float):
                continue
            elif is_media(payload):
                item.media_size += payload.nbytes + 1
            else:
                item.size += payload.nbytes
        self._queued_bytes.add(item.size)
        self._queued_media_bytes.add(item.media_size)
        self._queue.append(item)
        # Small calls wait for the tick: waking a thread costs more than they do.
        if item.size + item.media_size > 2**18:
            self._wake.set()
        self._wait_for_room(item.size)
        while item.media_size and self._is_full_of_media(item.media_size) and self._can_wait():
            self._pause()

    def _wait_for_room(self, own_size: int) -> None:
        while (
            len(self._queue) > MAX_QUEUED_CALLS
            or self._queued_bytes.total() - own_size > MAX_QUEUED_BYTES
        ) and (self._queue and self._can_wait()):
            self._pause()

    def _is_full_of_media(self, own_size: int) -> bool:
        in_lanes = self._recorder.media.queued_bytes
        is_full = self._queued_media_bytes.total() + in_lanes - own_size > MAX_QUEUED_BYTES
        return is_full and bool(in_lanes or self._queue) and time.monotonic() < self._media_deadline

    def _pause(self) -> None:
        if self._queue:
            self._wake.set()
        time.sleep(0.002)

    def _can_wait(self) -> bool:
        # A log handler may call the logger from the writer's own thread.
        return self._thread.is_alive() and threading.current_thread() is not self._thread

    def limit_wait_for_devices(self, seconds: float) -> None:
        """Give up on the scalars of a GPU once it has been silent for this long."""
        self._device_scalars.timeout = min(self._device_scalars.timeout, seconds)

    def limit_wait_for_media(self, seconds: float) -> None:
        """Let no call wait for media past this many seconds from now, not even `close`."""
        self._media_deadline = min(self._media_deadline, time.monotonic() + seconds)

    def flush(self, durable: bool = True, media_timeout: float = math.inf) -> None:
        """Return when all that was submitted is written.

        Args:
            durable: Also wait until the disk has it.
            media_timeout: Seconds to wait for media. What takes longer is written later.
        """
        self._pass(_Barrier(durable, time.monotonic() + media_timeout))
        if durable:
            self._recorder.outputs.sync()

    def warn_of_unfinished_media(self) -> None:
        """Name the media that a lane is still busy with, unless `close` is about to name it."""
        is_left = self._recorder.media.queued_bytes and self._media_deadline == math.inf
        if is_left and (names := self._recorder.describe_unfinished_media()):
            message = f"still being encoded, and lost if the process ends first: {names}."
            self._reporter.warn(f"unfinished {names}", message)

    def close(self) -> None:
        """Write all that was submitted, close the files and end the threads."""
        self._pass(_Barrier(durable=True, media_deadline=math.inf, is_last=True))

    def _pass(self, barrier: _Barrier) -> None:
        self._queue.append(barrier)
        self._wake.set()
        while self._can_wait() and not barrier.passed.wait(TICK_SECONDS):
            continue

    def _run(self) -> None:
        while not self._is_closed:
            self._wake.wait(0 if self._is_behind else TICK_SECONDS)
            self._is_behind = False
            if not self._is_closing:
                self._record_for_a_tick()
            self._safely(self._recorder.record_finished_media)
            due = list(filter(self._is_due, self._barriers))
            self._is_closed = any(barrier.is_last for barrier in due)
            for check in self._checks:
                self._safely(check, self._is_closed)
            self._safely(self._flush, any(barrier.durable for barrier in due))
            for barrier in due:
                del self._barriers[barrier]
                barrier.passed.set()

    def _is_due(self, barrier: _Barrier) -> bool:
        deadline = min(barrier.media_deadline, self._media_deadline)
        return not self._barriers[barrier].lanes_left or time.monotonic() >= deadline

    def _record_for_a_tick(self) -> None:
        """Record the calls that are queued now, until a barrier comes or a tick has gone by.

        Other processes' calls are merged in by time, since a step out of order reads as a restart.
        """
        count, self._round_start = len(self._queue), time.monotonic()
        self._note_last_call(count)
        self._safely(self._inbox.receive, time.time())
        deadline = time.monotonic() + TICK_SECONDS
        while count:
            item = self._queue[0]
            if isinstance(item, ScalarsCall):
                count -= self._record_scalars(item)
            elif isinstance(item, tuple):
                count -= self._record_numbers(item, min(count, _NUMBERS_A_BATCH))
            elif isinstance(item, _QueuedCall):
                count -= self._record_call(item)
            else:
                return self._take_barrier(item)
            if time.monotonic() > deadline:
                self._is_behind = True
                return None
        # What has come meanwhile can wait for the next tick: a round costs more than it does.
        return self._record_received(math.inf)

    def _note_last_call(self, count: int) -> None:
        """Look at the end of the queue, since a hung GPU can be holding up its head."""
        for at in reversed(range(count)):
            item = self._queue[at]
            call = item.call if isinstance(item, _QueuedCall) else item
            if isinstance(call, Call | ScalarsCall):
                if call.axis != SYSTEM_AXIS:  # the system monitor goes on during a stall
                    self._last_own_call = call.time
                    return
            elif isinstance(call, tuple):
                self._last_own_call = call[-1]
                return

    def _take_barrier(self, barrier: _Barrier) -> None:
        self._queue.popleft()
        self._record_received(math.inf)
        self._barriers[barrier] = self._recorder.media.fence(self._wake.set)
        self._is_closing, self._is_behind = barrier.is_last, bool(self._queue)

    def _record_numbers(self, first: ScalarCall, most: int) -> int:
        """Record up to `most` single scalars from the head of the queue, and return how many."""
        self._record_received(first[-1])
        numbers, queue = [], self._queue
        for _ in itertools.repeat(None, 1 if self._inbox.calls else most):
            if type(queue[0]) is not tuple:
                break
            numbers.append(queue.popleft())
        self._safely(self._recorder.record_numbers, numbers)
        return len(numbers)

    def _record_scalars(self, call: ScalarsCall) -> int:
        self._queue.popleft()
        self._queued_bytes.add(-_BYTES_A_VALUE * len(call.values))
        self._record_received(call.time)
        self._safely(self._recorder.record_scalars, call)
        return 1

    def _record_call(self, item: _QueuedCall) -> int:
        """Record the call at the head of the queue and return 1, or 0 if its GPU is not done.

        The calls behind it then wait too, so that all numbers stay in order.
        """
        call = self._device_scalars.collect(item.call) if item.has_device_scalars else item.call
        if call is None:
            time.sleep(POLL_SECONDS)
            return 0
        self._queue.popleft()
        self._record_received(call.time)
        self._queued_bytes.add(-item.size)
        self._queued_media_bytes.add(-item.media_size)  # the lanes count it from here on
        self._safely(self._recorder.record, call, item.submitted + IN_ORDER_SECONDS)
        return 1

    def _record_received(self, until: float) -> None:
        """Record the calls that other processes made up to the time `until`."""
        calls = self._inbox.calls
        while calls and calls[0].time <= until:
            self._safely(self._record_from_inbox, calls.popleft())

    def _record_from_inbox(self, call: Call) -> None:
        self._last_received_call = call.time
        self._received_media += self._recorder.record(call, self._round_start + TICK_SECONDS)

    def _flush(self, is_for_durable_flush: bool) -> None:
        if self._is_closed:
            self._recorder.close()
        else:
            self._recorder.flush(force_hparams=is_for_durable_flush)
        self._received_media = [job for job in self._received_media if not job.is_finished]
        if not (self._recorder.journal.unwritten or self._inbox.calls or self._received_media):
            self._safely(self._inbox.acknowledge, self._is_closed)
        self._on_flush()

    def _safely(self, work: Callable[..., object], *args: object) -> None:
        try:
            work(*args)
        except Exception as error:
            self._reporter.fail(
                "writer", f"could not write the run: {describe_error(error)}", error
            )
