"""What a `Run` hands out."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sglog.reading.source import Source


@dataclass(frozen=True, eq=False)
class Scalars:
    """One curve. The arrays have one length, and the steps rise."""

    tag: str
    axis: str
    steps: NDArray[np.int64]
    values: NDArray[np.float64]
    times: NDArray[np.float64]
    """Seconds since 1970."""


@dataclass(frozen=True)
class Best:
    """A curve's best point."""

    tag: str
    axis: str
    step: int
    value: float
    metrics: dict[str, float]
    """Every scalar at this step of this axis, by its name in `Run.tags`."""


@dataclass(frozen=True)
class Media:
    """A logged value that is not a number. `docs/run-folder.md` says what each kind holds."""

    tag: str
    kind: str
    axis: str
    step: int
    time: float
    value: Any
    file: str | None
    """Its name in the run, which `Run.download` takes."""
    meta: dict[str, Any]
    _source: Source = field(repr=False, compare=False)

    def read(self) -> bytes:
        """The contents of its file."""
        if self.file is None:
            raise ValueError(f"the {self.kind} {self.tag!r} has no file; it is all in .value")
        return self._source.read(self.file)


@dataclass(frozen=True)
class Checkpoint:
    """A file or folder that was saved in the run. Its contents are never looked at."""

    name: str
    """Its name in the run, which `Run.download` takes."""
    size: int
    """In bytes."""
    time: float
    axis: str | None = None
    step: int | None = None
    """None if the records do not say, as for one that a trainer saved by itself."""
