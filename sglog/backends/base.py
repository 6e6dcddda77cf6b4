"""`Backend`, the interface for mirroring a run to a service, and what a backend is told of it."""

from __future__ import annotations

import abc
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sglog.format import BASIC_KINDS, Position, Record


@dataclass(frozen=True)
class RunInfo:
    """The run that a backend mirrors, as it was when this launch began. `Backend.open` gets it.

    A launch is one logger's turn with a run: the first starts it, and each resume is another.
    `sglog sync` counts all that the run folder holds as earlier launches. So do a follower and a
    job when one takes the backend over from the other, and `open` is then called with a new one.
    """

    id: str
    """sglog's id of the run. It is the same after a resume, and differs for runs of one name."""
    project_name: str
    """The logger's `project_name`."""
    experiment_name: str
    """The logger's `experiment_name`."""
    folder: Path
    """The run folder. The tag of a "checkpoint" or "file" record is a path within it."""
    configs: Mapping[str, Mapping[str, Any]]
    """The configs of earlier launches, by tag."""
    checkpoints: Mapping[str, Mapping[str, Any]]
    """The `record.meta` of each checkpoint's last save in earlier launches, by file name."""
    launch_start: Position
    """The records up to this position are from earlier launches."""
    save_checkpoints: bool
    """The logger's `save_checkpoints_remote`. Send no checkpoint if it is false."""
    earlier_options: Mapping[str, Any] = field(default_factory=dict)
    """What `Backend.options` returned in earlier launches."""
    catch_up: Callable[[], None] = lambda: None
    """Waits up to a minute until all that was logged has been written to the backend.

    Call it from a thread of the user's, such as in a hook of the service's client.
    """
    default_names: Collection[str] = ()
    """Which of "project_name" and "experiment_name" the user did not pass.

    A service's own variables, such as WANDB_PROJECT, may then name the remote run.
    """
    axes: Mapping[str, str] = field(default_factory=dict)
    """The axis of each series of earlier launches, by `record.name`."""
    saved_state: Mapping[str, Any] = field(default_factory=dict)
    """What `Backend.state_for_next_launch` returned in earlier launches."""
    report_refusal: Callable[[str, Exception], None] = lambda what, error: None
    """Tells the user of something that `write` took, and the service then refused for good.

    It takes the thing in words, such as "file 'a.bin'", and the service's error.
    """


class Backend(abc.ABC):
    """A mirror of the run folder in another place, such as a service or a database.

    Only `write` is required. sglog calls `check`, then `open`, then `write`, `flush` and `upload`
    as the run goes on, and `close` at the end.

    `check`, `download`, `progress` and `abandon` are called from the logger's thread. The other
    methods are called from one thread of the backend's own, where they may block. If one of those
    raises, sglog warns once and calls it again later, and the records wait on disk.

    Example:
        ```python
        @sglog.register_logger("print")
        class PrintBackend(sglog.Backend):
            def write(self, record: sglog.Record) -> None:
                if record.kind == "scalar":
                    print(record.name, record.step, record.value)
        ```
    """

    native_kinds: Collection[str] = BASIC_KINDS
    """The kinds of record that `write` knows.

    A record of another kind arrives as its fallback, if it has one: as an "image", a "table", a
    "text" or a "file". To get such a kind as it is: `{*Backend.native_kinds, "<kind>"}`.
    """

    keeps_checkpoint_versions = False
    """Whether each save of a checkpoint is to stay on disk after a later one has replaced it.

    The save is then at `run.folder / record.meta["version"]` until `write` has returned. A record
    that was logged while no backend asked for this has no "version".
    """

    deletes_checkpoint_versions = False
    """Whether the backend deletes those saves itself, since it sends them after `write` returns."""

    flush_waits_for_network = False
    """Whether `flush` is slow. Otherwise the logger's `flush()` waits up to 0.5 s for it."""

    _longest_stall_at_close = math.inf

    @property
    def name(self) -> str:
        """The name in messages, under which the run folder also keeps this backend's position."""
        return type(self).__name__

    @property
    def deferred(self) -> bool:
        """Whether the user has chosen to send nothing for now, so that `close()` need not warn."""
        return False

    def options(self) -> dict[str, Any]:
        """Return the constructor's arguments, from which `sglog sync` makes this backend again.

        Returns:
            Keyword arguments that JSON can hold. They are stored, so leave out every secret.
        """
        return {}

    def state_for_next_launch(self) -> dict[str, Any]:
        """Return what the next launch or `sglog sync` is to get in `RunInfo.saved_state`.

        It is asked for after each flush, and can be asked for before `open`.

        Returns:
            Values that JSON can hold, without secrets. A key that is left out keeps its value.
        """
        return {}

    def insist(self) -> None:  # noqa: B027
        """Send even where the settings say to stay offline. `sglog sync` calls this first."""

    def check(self) -> None:  # noqa: B027
        """Check the settings in the logger's constructor, before the run folder is touched.

        Raises:
            LoggerError: They can never work, as with a rejected login. Do not raise for an outage.
        """

    def open(self, run: RunInfo) -> Position | None:  # noqa: B027
        """Connect, and start or continue the run.

        Args:
            run: The run's id, names and folder, and what its earlier launches left.

        Returns:
            Usually None. A backend that knows how far its destination holds the scalars can return
            that `record.position`. Scalars up to it are then skipped, which speeds up a resume.

        Raises:
            LoggerError: The run can never be opened. The logger's constructor raises it in turn.
        """

    def _stand_by(self, run: RunInfo) -> None:  # noqa: B027
        """Prepare what the script may use, without sending: a follower has the destination.

        `open` comes later, with a newer `run`, or never.
        """

    @abc.abstractmethod
    def write(self, record: Record) -> None:
        """Send one record, or gather it for `flush`. Ignore the kinds that you have no use for.

        After a kill, records that were written can come again, at the same `record.position`.

        Any error but TypeError and ValueError brings the record again. If one that is no outage
        keeps coming while later records get through, the record is set aside until `close`.

        Args:
            record: One logged value. Name its series by `record.name`.

        Raises:
            TypeError: The record is refused for good. sglog warns, and goes on with the next.
            ValueError: The same.
            OSError: There is an outage. Later records wait behind this one.
        """

    def flush(self) -> None:  # noqa: B027
        """Send what `write` has gathered. Keep it if that fails, since `flush` is called again."""

    def upload(self, files: Sequence[Path]) -> None:  # noqa: B027
        """Send the event files and logs. This is called at the logger's `upload()` and `close()`.

        Args:
            files: Those in the run folder that have changed since the last call. They may grow.
        """

    def poll_background_sending(self) -> float | None:
        """Check on what the service's client sends in the background, after each round of writes.

        Returns:
            The seconds after which to be called again even if nothing is logged, or None.
        """
        return None

    def close(self, status: str) -> None:  # noqa: B027
        """Deliver the rest, and end the run.

        Args:
            status: "finished", "failed" or "interrupted".

        Raises:
            sglog.backends.IncompleteRunError: The run has ended, but `delivered` falls short. The
                user is told its message, and `close` is not called again.
        """

    def delivered(self, handed: Position) -> Position:
        """Return how much of what was written and flushed would survive a kill of this process.

        Args:
            handed: The position of the last record that was written and flushed.

        Returns:
            `handed` or an earlier position. The next launch, or `sglog sync`, writes the records
            past it again.
        """
        return handed

    def download(self, name: str, target: Path) -> bool:
        """Fetch a checkpoint or an added file, for the logger's `download_remote_ckpt`.

        Args:
            name: Its path within the run folder, such as "ckpt_latest.pth".
            target: The file to write.

        Returns:
            False if the destination has no such file.

        Raises:
            OSError: The destination could not be asked. Do not return False for that.
        """
        return False

    def progress(self) -> object:
        """Return any value that changes while a long call gets further, such as the bytes sent.

        The logger's `close()` keeps waiting while it changes. This must not block.
        """
        return None

    def abandon(self) -> None:  # noqa: B027
        """See that the process can exit. This is called if the logger gives up on `close`."""


class StartOver(Exception):
    """The destination has lost records that it was given, or is a new one.

    The mirror opens the backend again and writes every record from the first. The backend leaves
    out those that the destination still holds.
    """


class BusyError(ConnectionError):
    """The service works but needs time, as under a rate limit. It is retried without a warning."""


class IncompleteRunError(Exception):
    """`Backend.close` has ended the run, but some of it has not arrived. The message says why."""
