"""Payloads: the forms in which a logged value goes from the calling thread to the writer."""

from __future__ import annotations

import abc
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

Warnings = dict[str, str]
"""Texts that complete "<kind> <tag> ...", by their cause. A tag warns once for each cause."""


@dataclass(slots=True)
class Encoded:
    """A value that is ready to be stored as a record."""

    kind: str  # a name from the table in `sglog.format.kinds`
    value: Any = None  # the JSON value to store in the record itself
    data: bytes | None = None  # the contents of a media file that is yet to be written
    suffix: str = ""  # that file's extension, with its dot
    path: str | None = None  # a file that is in the run folder already
    meta: dict[str, Any] = field(default_factory=dict)
    # The same media in further files, by their extension, such as "mp4".
    other_formats: dict[str, bytes] = field(default_factory=dict)
    warnings: Warnings = field(default_factory=dict)
    # Further files that belong with `data`, by keys that end in their suffix, such as "mask.png".
    # `sglog.format.extra_files` finds them again by those keys.
    extra_files: dict[str, bytes] = field(default_factory=dict)

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        # A logger that the first release pickled holds one of these, with other fields.
        names = self.__dataclass_fields__
        known = Encoded(**{name: value for name, value in state[1].items() if name in names})
        for name in names:
            setattr(self, name, getattr(known, name))

    @property
    def nbytes(self) -> int:
        """The approximate size in memory, which counts towards the writer's queue limit."""
        files = len(self.data or b"") + sum(map(len, self.extra_files.values()))
        return files + (len(self.value) if isinstance(self.value, str) else 0)


@dataclass(slots=True)
class Deferred:
    """A snapshot of a value, which another thread encodes so that training need not wait."""

    kind: str  # that of the result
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


def is_media(payload: Encoded | Deferred) -> bool:
    """Whether storing a payload can take long: it has yet to be encoded, or has a file to write."""
    return isinstance(payload, Deferred) or bool(payload.data)


# The tag, value, axis, step and time of `add_scalar`. A plain tuple, unlike a `Call`, takes no
# time to build, and the garbage collector stops looking at it.
ScalarCall = tuple[str, float, str | None, int | None, float]

# Which method made a call. "scalars" is `add_scalars`, which also gets a line in the text log. The
# last two are `log()` with and without `commit`, and by default take their step from its counter.
CallSource = Literal["add", "scalars", "log", "log_uncommitted"]


@dataclass(slots=True)
class ScalarsCall:
    """A logging call whose values are all floats, and whose tags all differ."""

    tags: tuple[str, ...]
    values: tuple[float, ...]
    axis: str | None
    step: int | None
    time: float
    source: CallSource

    def as_call(self) -> Call:
        """Return the same call in the general form."""
        values = list(zip(self.tags, self.values, strict=True))
        return Call(values, self.axis, self.step, self.time, self.source)


@dataclass(slots=True)
class Call:
    """One logging call: its tags and payloads, and the axis, step and time that they share."""

    values: Collection[tuple[str, Payload]]
    axis: str | None  # None, with step None, continues the tag's last axis
    step: int | None
    time: float
    source: CallSource = "add"

    def scalars(self) -> Iterator[ScalarsCall]:
        """Yield the floats among the values, if any: as one call, unless a tag is repeated."""
        rows: list[dict[str, float]] = [{}]
        for tag, value in self.values:
            if isinstance(value, float):
                if tag in rows[-1]:
                    rows.append({})
                rows[-1][tag] = value
        for row in filter(None, rows):
            place = self.axis, self.step, self.time
            yield ScalarsCall(tuple(row), tuple(row.values()), *place, self.source)
