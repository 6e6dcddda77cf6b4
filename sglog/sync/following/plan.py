"""What a follower is told to do, and how it says what it has done."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from sglog.backends import Backend
from sglog.format import Manifest
from sglog.storage import Store
from sglog.sync.following.read_only_folder import ReadOnlyRunFolder

EventKind = Literal["sending", "ended", "left", "died", "problem"]


@dataclass(frozen=True)
class Target:
    """One destination of one run."""

    name: str
    """A mirror's name, or a store's URL."""
    is_store: bool
    connect: Callable[[ReadOnlyRunFolder], Backend | Store | None]
    """Builds and checks it, once the follower has its lease. None means that nothing is due."""
    is_new: bool = False
    """Whether the run may never have been sent there, as with `--to`."""


@dataclass(frozen=True)
class Event:
    """Something that a follower reports."""

    folder: Path
    kind: EventKind
    destination: str | None
    message: str


@dataclass(frozen=True)
class Plan:
    """Where the runs go. Its functions are called from many threads."""

    targets: Callable[[Path, Manifest], list[Target]]
    """Lists a run's destinations. It is called every few seconds, and needs no network."""
    report: Callable[[Event], None]
    timeout: float
    """For how many seconds a job may give no sign of life before it counts as dead."""
    flags: Mapping[str, bool] = field(default_factory=dict)
    """Values for the `save_*_remote` flags, in place of each run's own."""
