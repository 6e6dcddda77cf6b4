"""Whether the job of a run is alive, as seen from any machine that shares the run folder."""

from __future__ import annotations

import contextlib
import time
from dataclasses import dataclass
from pathlib import Path

from sglog.format import Beat, HeartbeatWatch, Manifest, Status, is_locked, layout, segments
from sglog.sync.following.manifest_watch import ManifestWatch


@dataclass(frozen=True)
class Job:
    """What is known of a run's latest launch at one moment."""

    manifest: Manifest
    beat: Beat | None
    """Its heartbeat, if that is known to be going. The job has one until it has closed."""
    is_gone: bool
    """Whether it sends no more. Without this and without `beat`, it is too early to tell."""

    @property
    def launch(self) -> str:
        return self.manifest.last_started

    @property
    def has_died(self) -> bool:
        """Whether it is gone without having closed the run."""
        return self.is_gone and self.manifest.status == "running"

    @property
    def is_over(self) -> bool:
        """Whether it logs no more."""
        return self.is_gone or self.manifest.status != "running"

    def ended_launches(self) -> set[str]:
        """Return the launches whose leases count for nothing."""
        launches = self.manifest.launches if self.is_gone else self.manifest.launches[:-1]
        return {launch.started for launch in launches}

    def end_of(self, started: str) -> tuple[Status, str | None] | None:
        """Return how and when a launch ended, or None if it goes on. A killed one has no time."""
        if started == self.launch and not self.is_over:
            return None
        for launch in self.manifest.launches:
            if launch.started == started and launch.ended and launch.status:
                return launch.status, launch.ended
        return "interrupted", None


class JobWatch:
    """Takes a job for dead once neither its heartbeat nor its records have changed for long."""

    def __init__(self, folder: Path, timeout: float) -> None:
        self._folder, self._timeout = folder, timeout
        self._heartbeat = HeartbeatWatch(folder / layout.HEARTBEAT)
        self._manifest = ManifestWatch(folder)
        self._signs: object = None
        self._quiet_since = time.monotonic()
        self._is_dead = False

    def look(self) -> Job | None:
        """Return the job as it is now, or None if there is no run. Raises for a bad run.json."""
        beat, manifest = self._heartbeat.look(), self._manifest.look()
        if manifest is None or not manifest.launches:
            return None
        beat = beat if beat and beat.launch == manifest.last_started else None
        is_set_aside = self._folder.parent.name == layout.PREVIOUS and beat is None
        if is_set_aside or (beat is None and manifest.status != "running"):
            return Job(manifest, None, is_gone=True)
        if beat and self._heartbeat.is_known_dead:
            # Once more, since it may have closed between the two reads.
            return Job(self._manifest.look() or manifest, None, is_gone=True)
        if self._is_silent((manifest.last_started, beat.count if beat else self._last_segment())):
            return Job(manifest, None, is_gone=True)
        is_beating = beat and (beat.is_from_this_machine or self._heartbeat.has_beaten)
        return Job(manifest, beat if is_beating else None, is_gone=False)

    def _last_segment(self) -> object:
        """Return the last segment's name and size: the sign of life of a job with no heartbeat."""
        with contextlib.suppress(FileNotFoundError):
            for name in reversed(segments(self._folder).values()):
                return name, (self._folder / name).stat().st_size
        return None

    def _is_silent(self, signs: object) -> bool:
        now = time.monotonic()
        if signs != self._signs:
            self._signs, self._quiet_since, self._is_dead = signs, now, False
        elif not self._is_dead and now - self._quiet_since > self._timeout:
            # A suspended job keeps its lock. Asking holds that for a moment, so it is done seldom.
            self._is_dead, self._quiet_since = not is_locked(self._folder), now
        return self._is_dead
