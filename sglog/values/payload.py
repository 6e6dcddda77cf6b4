"""A logged value on its way from the calling thread to the writer."""

from __future__ import annotations

import abc
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(slots=True)
class Encoded:
    """A value in its final form."""

    kind: str
    value: Any = None
    data: bytes | None = None  # the contents of a media file that is yet to be written
    suffix: str = ""
    path: str | None = None  # a file that is in the run folder already
    meta: dict[str, Any] = field(default_factory=dict)
    warning: str | None = None

    @property
    def nbytes(self) -> int:
        return len(self.data or b"") + (len(self.value) if isinstance(self.value, str) else 0)


@dataclass(slots=True)
class Deferred:
    """A snapshot whose encoding is left to the writer thread."""

    encode: Callable[[], Encoded]
    nbytes: int


class PendingScalar(abc.ABC):
    """A number that a device has yet to compute and send."""

    nbytes = 0

    @abc.abstractmethod
    def poll(self) -> float | None:
        """The number, once it is here. Raises RuntimeError if the device has failed."""


Payload = float | Encoded | Deferred | PendingScalar

# The tag, value, axis, step and time of `add_scalar`. A plain tuple, unlike a `Call`, takes no
# time to build, and the garbage collector stops looking at it.
ScalarCall = tuple[str, float, str | None, int | None, float]

# "scalars" also gets a line in the text log. The last two take their step from log()'s counter.
CallSource = Literal["add", "scalars", "log", "log_uncommitted"]


@dataclass(slots=True)
class Call:
    """All the values of one logging call."""

    values: Collection[tuple[str, Payload]]
    axis: str | None  # None with step None: wherever the tag was last
    step: int | None
    time: float
    source: CallSource = "add"
