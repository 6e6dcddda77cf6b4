"""Posting to the follower's alert webhook that a job has died, which the job cannot do itself.

A follower adds no record to a run, so this is no alert of the run's. A file in `.sglog/` marks
each death that was posted, so that no other follower, now or later, posts it again.
"""

from __future__ import annotations

import contextlib
import queue
import threading
import time
from collections.abc import Callable

from sglog._util import LoggerError, describe_error
from sglog.backends.webhook import VARIABLE, WebhookBackend, post_alert
from sglog.format import Alert, Manifest, is_written_since, layout
from sglog.sync import Event

_NEWS_SECONDS = 24 * 3600  # a first follower would otherwise post every death of the past
_FIRST_PAUSE_SECONDS = 5.0
_LONGEST_PAUSE_SECONDS = 300.0


class DeathAlerts:
    """Passes a follower's events on. While entered, a thread also posts each death, in order."""

    def __init__(self, url: str, report: Callable[[Event], None]) -> None:
        self._url, self._report = url, report
        self._deaths: queue.SimpleQueue[tuple[Event, Manifest] | None] = queue.SimpleQueue()
        self._should_stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="sglog-deaths", daemon=True)

    def __enter__(self) -> DeathAlerts:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._should_stop.set()
        self._deaths.put(None)
        self._thread.join()

    def report(self, event: Event) -> None:
        """Pass an event on, and queue it for the webhook if it tells of a recent death."""
        self._report(event)
        if event.kind == "died" and _is_recent(event) and (manifest := Manifest.read(event.folder)):
            self._deaths.put((event, manifest))

    def _run(self) -> None:
        while (death := self._deaths.get()) and not self._should_stop.is_set():
            self._keep_trying(*death)

    def _keep_trying(self, event: Event, manifest: Manifest) -> None:
        pause, has_reported = _FIRST_PAUSE_SECONDS, False
        while True:
            try:
                return self._post_once(event, manifest)
            except (OSError, LoggerError, ValueError) as error:
                if not has_reported:
                    message = f"cannot post the death to {VARIABLE}: {describe_error(error)}"
                    self._report(Event(event.folder, "problem", WebhookBackend.name, message))
                if isinstance(error, ValueError) or self._should_stop.wait(pause):
                    return None  # the next follower tries again
            pause, has_reported = min(2 * pause, _LONGEST_PAUSE_SECONDS), True

    def _post_once(self, event: Event, manifest: Manifest) -> None:
        mark = event.folder / f"{layout.POSTED_DEATH_PREFIX}{layout.slug(manifest.last_started)}"
        try:
            mark.touch(exist_ok=False)
        except (FileExistsError, FileNotFoundError):  # it is posted, or the run was deleted
            return
        alert = Alert("The job died", f"{event.folder}: {event.message}", "error", time.time())
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(mark.unlink, missing_ok=True)
            post_alert(self._url, f"{manifest.project_name}/{manifest.experiment_name}", alert)
            on_failure.pop_all()


def _is_recent(event: Event) -> bool:
    since_ns = time.time_ns() - _NEWS_SECONDS * 10**9
    with contextlib.suppress(FileNotFoundError):  # a job can hang for days, and beat all the while
        if (event.folder / layout.HEARTBEAT).stat().st_mtime_ns > since_ns:
            return True
    return is_written_since(event.folder, since_ns)
