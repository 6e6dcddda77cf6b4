"""What a backend implements."""

from __future__ import annotations

import abc
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sglog.format import Position, Record


@dataclass(frozen=True)
class RunInfo:
    """The run that a backend mirrors."""

    id: str
    project_name: str
    experiment_name: str
    folder: Path
    configs: Mapping[str, Mapping[str, Any]]
    """The configs of earlier launches, by tag."""
    checkpoints: Mapping[str, Mapping[str, Any]]
    """The meta of each checkpoint's last save in earlier launches, by file name."""
    launch_start: Position
    """Records up to here are from earlier launches."""
    save_checkpoints: bool
    """The logger's `save_checkpoints_remote`."""
    earlier_options: Mapping[str, Any] = field(default_factory=dict)
    """What `options()` returned in earlier launches."""
    catch_up: Callable[[], None] = lambda: None
    """From a thread of the user's: wait until all that was logged has reached the backend."""
    default_names: Collection[str] = ()
    """Which of "project_name" and "experiment_name" were not passed. A service's own variables,
    such as WANDB_PROJECT, may then name the remote run."""
    axes: Mapping[str, str] = field(default_factory=dict)
    """The axis of each series of earlier launches, by `record.name`."""
    _earlier_state: Mapping[str, Any] = field(default_factory=dict)  # see `Backend._state_to_keep`
    # Names something that the service refused for good after `write` had taken it.
    _report_refusal: Callable[[str, Exception], None] = lambda what, error: None


class StartOver(Exception):
    """The destination has lost records that it was given, or is a new one.

    The mirror opens the backend again and writes every record from the first. The backend leaves
    out those that the destination still holds.
    """


class Backend(abc.ABC):
    """A mirror of the run folder. Only `write` is required.

    `check`, `download`, `progress` and `abandon` are called from the logger's thread. The rest
    are called from one thread of the backend's own, where they may block. If one of those
    raises, sglog warns once and calls it again later, and the records wait on disk.
    """

    keeps_checkpoint_versions = False
    """Ask that a checkpoint stay readable at `record.meta["version"]` after it is replaced."""

    _numbers_held_until = Position()  # scalars up to here need not even be parsed for it
    _flush_is_remote = False  # then the logger's `flush` does not wait for this one
    _releases_versions = False  # it deletes each `meta["version"]` itself, once that is sent

    @property
    def name(self) -> str:
        """Stands in messages, and for this backend's position in the run folder."""
        return type(self).__name__

    @property
    def deferred(self) -> bool:
        """True while it sends nothing by the user's choice, so that `close` need not warn."""
        return False

    def options(self) -> dict[str, Any]:
        """The constructor's arguments, as JSON without secrets, for `sglog sync`."""
        return {}

    def insist(self) -> None:  # noqa: B027
        """`sglog sync` is asking: send now, even where the settings say to stay offline."""

    def check(self) -> None:  # noqa: B027
        """Raise if the settings can never work. Called before the run folder is touched."""

    def open(self, run: RunInfo) -> None:  # noqa: B027
        """Connect, and start or continue the run."""

    @abc.abstractmethod
    def write(self, record: Record) -> None:
        """Take one record, and ignore a kind that you have no use for.

        TypeError or ValueError refuses this record for good; any other error brings it again.
        An OSError means an outage, and later records wait. If another error keeps coming while
        later records get through, this one is set aside and tried again at `close`.
        After a kill, records that were written can come again too, at the same `position`.
        """

    def flush(self) -> None:  # noqa: B027
        """Send on what `write` has gathered."""

    def upload(self, files: Sequence[Path]) -> None:  # noqa: B027
        """Take the event files and logs that changed. Called at `upload()` and `close()`."""

    def close(self, status: str) -> None:  # noqa: B027
        """Deliver the rest and end the run as "finished", "failed" or "interrupted"."""

    def delivered(self, handed: Position) -> Position:
        """How much of what was written and flushed would survive a kill of this process.

        The next launch, or `sglog sync`, writes the records past that position again.
        """
        return handed

    def download(self, name: str, target: Path) -> bool:
        """Write the checkpoint or added file `name` to `target`. False if there is none."""
        return False

    def progress(self) -> object:
        """Anything that changes while a long call is getting somewhere. Must not block."""
        return None

    def abandon(self) -> None:  # noqa: B027
        """The logger has given up waiting. See that the process can still exit."""

    def _poll_background(self) -> float | None:
        """Look after what is sent in the background. Returns the seconds until the next look."""
        return None

    def _state_to_keep(self) -> dict[str, Any]:
        """JSON that the next launch or sync gets back in `RunInfo._earlier_state`."""
        return {}

    def _describe_shortfall(self) -> str | None:
        """After `close`: why `delivered` is short of what was written, in words."""
        return None


class BusyError(ConnectionError):
    """The service works but needs time, as under a rate limit. It is retried without a warning."""
