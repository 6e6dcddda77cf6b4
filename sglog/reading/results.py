"""The public types that a `Run` returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sglog.reading.source import Source


@dataclass(frozen=True, eq=False)
class Scalars:
    """One curve, as `Run.scalars` returns it: three arrays with an entry for each of N points."""

    tag: str
    """The tag as it was logged."""
    axis: str
    """What the steps count, such as "global_step" or "epoch"."""
    steps: NDArray[np.int64]
    """The steps, rising, of shape (N,)."""
    values: NDArray[np.float64]
    """The values, of shape (N,). They can be NaN or infinite."""
    times: NDArray[np.float64]
    """When each point was logged, in seconds since 1970, of shape (N,)."""


@dataclass(frozen=True)
class Best:
    """The point of a curve with the lowest or the highest value, as `Run.best` returns it."""

    tag: str
    """The tag as it was logged."""
    axis: str
    """What `step` counts, such as "global_step" or "epoch"."""
    step: int
    value: float
    metrics: dict[str, float]
    """Every scalar at this step of this axis, by its name in `Run.tags`."""


@dataclass(frozen=True)
class Media:
    """A logged value that is not a number, as `Run.media` returns it.

    An image (PNG), video (GIF or MP4), audio clip (WAV) or table (JSON) is in a file, which `read`
    returns. A text, histogram or graph is in `value`. `sglog.Record` lists what each kind holds.
    A video that was logged as MP4 has the name of its GIF in `meta["gif"]`.
    """

    tag: str
    """The tag as it was logged."""
    kind: str
    """What sort of value it is, such as "image" or "text"."""
    axis: str
    """What `step` counts, such as "global_step" or "epoch"."""
    step: int
    time: float
    """When it was logged, in seconds since 1970."""
    value: Any
    """A str for a text or a graph, a dict for a histogram or a PR curve, or else None.

    For a confusion matrix, an embedding, a mesh or a plotly figure it is a mapping of the data,
    which is read from its file when first used. So it is for a picture with boxes or masks, and
    for a table with media cells.
    """
    file: str | None
    """The name of its file in the run, which `Run.download` takes, or None if it has none."""
    meta: dict[str, Any]
    """Details that depend on the kind, such as an image's "height" and "width"."""
    _source: Source = field(repr=False, compare=False)

    def read(self) -> bytes:
        """Return the contents of its file.

        Raises:
            ValueError: It has no file, or a link leads from the file's name out of the run.
            FileNotFoundError: The file is not at the run's location.
            LoggerError: Remote storage cannot be read.
        """
        if self.file is None:
            raise ValueError(f"the {self.kind} {self.tag!r} has no file; it is all in .value")
        return self._source.read(self.file)


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint file or folder, as `Run.checkpoints` lists it. It is never loaded."""

    name: str
    """Its name in the run, which `Run.download` takes."""
    size: int
    """Its size in bytes. For a folder, that of all its files."""
    time: float
    """When it was saved, in seconds since 1970."""
    axis: str | None = None
    """What `step` counts, such as "epoch", or None if the step is unknown."""
    step: int | None = None
    """The step of the save, or None if no record says, as for one that a trainer saved itself."""
