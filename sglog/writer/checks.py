"""What the writer looks at between its rounds: non-finite curves, a stall, and the best step.

All of it is on the writer's thread, so it adds nothing to a logging call. The records go past the
queue, which a hung GPU can be holding up.
"""

from __future__ import annotations

import contextlib
import itertools
import math
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from sglog._util import ErrorReporter, did_you_mean, metric_names
from sglog.format import ALERTS_TAG, SUMMARY_TAG, BestSearch, Index, Onset
from sglog.values import Call, Encoded
from sglog.values.encoders.alerts import alert_payload, announce
from sglog.writer.recorder import Recorder

FIRST_PAUSE_SECONDS = 60.0  # between two alerts of one check. It doubles with each.
BEST_INTERVAL_SECONDS = 30.0
_LONGEST_PAUSE_SECONDS = 3600.0
_BEST_SLICE_SECONDS = 0.01  # of each round
_BEST_SHARE = 0.005  # of the time, which matters once the journal has gigabytes
_MOST_NAMED = 10
_MOST_FRAMES = 40

Check = Callable[[bool], None]
"""Records what is due before a flush. It is told whether that is the last of the launch."""


class _RateLimit:
    """Lets the first alert through at once, and later ones after ever longer pauses."""

    def __init__(self) -> None:
        self._pause, self._next = FIRST_PAUSE_SECONDS, -math.inf

    def allows(self) -> bool:
        """Return whether an alert may be raised now. If so, it counts as raised."""
        if (now := time.monotonic()) < self._next:
            return False
        self._next, self._pause = now + self._pause, min(2 * self._pause, _LONGEST_PAUSE_SECONDS)
        return True


class NonFiniteCheck:
    """Raises an alert for curves that have become NaN or infinite, and names each once a launch."""

    def __init__(self, recorder: Recorder, keeps_all_checkpoints: bool) -> None:
        self._recorder, self._index, self._limit = recorder, recorder.index, _RateLimit()
        self._keeps_all_checkpoints = keeps_all_checkpoints
        self._named: set[str] = set()
        self._waiting: list[Onset] = []

    def __call__(self, is_last: bool) -> None:
        for onset in self._index.take_onsets():
            if onset.tag not in self._named:
                self._named.add(onset.tag)
                self._waiting.append(onset)
        if self._waiting and (is_last or self._limit.allows()):
            onsets, self._waiting = self._waiting, []
            _record_alert(self._recorder, *self._describe(onsets), "non_finite")

    def _describe(self, onsets: Sequence[Onset]) -> tuple[str, str]:
        first, more = onsets[0], len(onsets) - 1
        title = f"{first.tag} became {'NaN' if math.isnan(first.value) else 'infinite'}"
        if more:
            title = f"{first.tag} and {more} more became NaN or infinite"
        lines = [f"{o.tag} is {o.value} at {o.axis} {o.step}." for o in onsets[:_MOST_NAMED]]
        if len(onsets) > _MOST_NAMED:
            lines.append(f"So are {len(onsets) - _MOST_NAMED} other curves.")
        if checkpoint := self._index.non_finite.current.get(first.tag):
            outlook = "" if self._keeps_all_checkpoints else " It is kept while this lasts."
            lines.append(f"The last checkpoint from before is {checkpoint}.{outlook}")
        return title, "\n".join(lines)


class StallCheck:
    """Raises an alert, with every thread's stack, once `last_call()` stays the same for long."""

    def __init__(self, recorder: Recorder, timeout: float, last_call: Callable[[], object]) -> None:
        self._recorder, self._timeout, self._last_call = recorder, timeout, last_call
        self._call, self._since, self._is_reported = last_call(), time.monotonic(), False
        self._limit = _RateLimit()

    def __call__(self, is_last: bool) -> None:
        if (call := self._last_call()) != self._call:
            self._call, self._since, self._is_reported = call, time.monotonic(), False
        is_stalled = time.monotonic() - self._since >= self._timeout
        if is_stalled and not (self._is_reported or is_last) and self._limit.allows():
            self._is_reported = True
            title = f"Stalled: nothing was logged for {self._timeout:g} s"
            _record_alert(self._recorder, title, _thread_stacks(), "stall")


def _thread_stacks() -> str:
    """Return each thread's stack as a traceback has it, the main thread first.

    sglog's own threads are many and mostly idle, so they come last, with a line each.
    """
    threads = {thread.ident: thread.name for thread in threading.enumerate()}
    frames = sys._current_frames()
    del frames[threading.get_ident()]
    main = threading.main_thread().ident
    theirs, own = [], []
    for ident in sorted(frames, key=lambda ident: ident != main):
        name = threads.get(ident, str(ident))
        whole = traceback.extract_stack(frames[ident], _MOST_FRAMES)
        stack = list(itertools.dropwhile(lambda f: f.filename == threading.__file__, whole))
        if name.startswith("sglog-"):
            calls = (f"{f.name} ({Path(f.filename).name}:{f.lineno})" for f in stack)
            own.append(f"Thread {name}: {' > '.join(calls)}\n")
        else:
            lines = traceback.format_list(stack or whole)
            theirs.append(f"Thread {name} (most recent call last):\n{''.join(lines)}")
    return "\n".join([*theirs, "".join(own)])


def _record(recorder: Recorder, tag: str, value: Encoded) -> None:
    recorder.record(Call([(tag, value)], None, None, time.time()), deadline=0)


def _record_alert(recorder: Recorder, title: str, text: str, check: str) -> None:
    alert = alert_payload(title, text, "warning", check)
    _record(recorder, ALERTS_TAG, alert)
    announce(alert)


class MissingMetricCheck:
    """Warns at the close if the run has curves, and `best_metric` is not among them."""

    def __init__(self, index: Index, metric: str, reporter: ErrorReporter) -> None:
        self._index, self._metric, self._reporter = index, metric, reporter

    def __call__(self, is_last: bool) -> None:
        if not is_last or self._metric in self._index.scalars:
            return
        if tags := [tag for tag in self._index.scalars if not metric_names.is_diagnostic(tag)]:
            message = f"best_metric {self._metric!r} was never logged, so the run has no best step"
            self._reporter.warn("best_metric", message + did_you_mean(self._metric, tags))


class BestCheck:
    """Keeps `best/step` and `best/<tag>` in the summary up to date, and exact at the close."""

    def __init__(
        self, recorder: Recorder, folder: Path, choice: tuple[str, str], is_due: bool
    ) -> None:
        """`choice` is the metric and the mode. Unless `is_due`, the summary is right so far."""
        self._recorder, self._folder, self._search = recorder, folder, BestSearch(*choice)
        self._metric, self._searched = choice[0], None if is_due else recorder.journal.end
        self._reading: Iterator[None] | None = None
        self._next, self._spent = -math.inf, 0.0

    def __call__(self, is_last: bool) -> None:
        recorder = self._recorder
        is_time = self._metric in recorder.index.scalars and time.monotonic() >= self._next
        if is_last or (is_time and self._reading is None):
            recorder.flush(force_hparams=False)  # the search reads the journal's files
            if recorder.journal.end != self._searched or self._reading:
                self._searched = recorder.journal.end
                self._reading = self._search.read_on(self._folder)
        if self._read(is_last) and (update := self._search.update(recorder.index)):
            _record(recorder, SUMMARY_TAG, update)

    def _read(self, to_the_end: bool) -> bool:
        """Go on with the search, if there is one, for a moment. Returns whether it has ended."""
        reading, self._reading = self._reading, None
        if reading is None:
            return False
        started = time.monotonic()
        with contextlib.suppress(OSError):  # the writer reports a deleted folder or a failing disk
            for _ in reading:
                if not to_the_end and (spent := time.monotonic() - started) > _BEST_SLICE_SECONDS:
                    self._reading, self._spent = reading, self._spent + spent
                    return False
            pause, self._spent = max(BEST_INTERVAL_SECONDS, self._spent / _BEST_SHARE), 0.0
            self._next = time.monotonic() + pause
            return True
        self._searched = None
        return False
