"""Payloads: the forms in which a logged value goes from the calling thread to the writer."""

from __future__ import annotations

import abc
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(slots=True)
class Encoded:
    """A value that is ready to be stored as a record."""

    kind: str  # a name from the table in `sglog.format.kinds`
    value: Any = None  # the JSON value to store in the record itself
    data: bytes | None = None  # the contents of a media file that is yet to be written
    suffix: str = ""  # that file's extension, with its dot
    path: str | None = None  # a file that is in the run folder already
    meta: dict[str, Any] = field(default_factory=dict)
    warning: str | None = None  # shown once a tag, to complete "<kind> <tag> ..."

    @property
    def nbytes(self) -> int:
        """The approximate size in memory, which counts towards the writer's queue limit."""
        return len(self.data or b"") + (len(self.value) if isinstance(self.value, str) else 0)


@dataclass(slots=True)
class Deferred:
    """A snapshot of a value, which the writer thread encodes so that training need not wait."""

    encode: Callable[[], Encoded]
    nbytes: int  # the snapshot's size, which counts towards the writer's queue limit


class PendingScalar(abc.ABC):
    """A scalar that a device, such as a GPU, has yet to compute and send to the host."""

    nbytes = 0

    @abc.abstractmethod
    def poll(self) -> float | None:
        """Return the number, or None if it has not arrived. Never waits.

        Raises RuntimeError if the device has failed.
        """


Payload = float | Encoded | Deferred | PendingScalar
"""Any logged value. A scalar that is already on the host is a plain float."""

# The tag, value, axis, step and time of `add_scalar`. A plain tuple, unlike a `Call`, takes no
# time to build, and the garbage collector stops looking at it.
ScalarCall = tuple[str, float, str | None, int | None, float]

# Which method made a call. "scalars" is `add_scalars`, which also gets a line in the text log. The
# last two are `log()` with and without `commit`, and by default take their step from its counter.
CallSource = Literal["add", "scalars", "log", "log_uncommitted"]


@dataclass(slots=True)
class Call:
    """One logging call: its tags and payloads, and the axis, step and time that they share."""

    values: Collection[tuple[str, Payload]]
    axis: str | None  # None, with step None, continues the tag's last axis
    step: int | None
    time: float
    source: CallSource = "add"
