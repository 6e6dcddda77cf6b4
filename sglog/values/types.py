"""What the logging methods accept, for editors and type checkers.

Import it only under `TYPE_CHECKING`: it loads the libraries that `import sglog` must not.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, SupportsFloat, TypeAlias

from numpy.typing import ArrayLike
from pandas import DataFrame  # type: ignore[import-untyped,unused-ignore]
from PIL.Image import Image
from torch import Tensor

TensorLike: TypeAlias = Tensor | ArrayLike
"""A tensor on any device, a numpy or JAX array, or nested lists of numbers."""

ScalarLike: TypeAlias = SupportsFloat | TensorLike
"""A number, or a tensor or array with one element."""

ImageLike: TypeAlias = TensorLike | Image

BoxesLike: TypeAlias = TensorLike | Mapping[str, Any]
"""Corners of shape (N, 4), a dict as torchvision's detectors give, or layers of those."""

MasksLike: TypeAlias = TensorLike | Image | Mapping[str, TensorLike | Image]
"""Class ids of shape (H, W), scores of shape (C, H, W), or layers of those."""

ClassNames: TypeAlias = Sequence[str] | Mapping[int, str]

TableLike: TypeAlias = (
    Iterable[Sequence[object] | Mapping[Any, object]]
    | Mapping[Any, Iterable[object]]
    | TensorLike
    | DataFrame
)
"""Rows as lists or dicts, a dict of columns, a 2-D array or a DataFrame."""


class PlotlyFigure(Protocol):
    """A `plotly.graph_objects.Figure`. plotly need not be installed, so it is not imported."""

    def to_plotly_json(self) -> Any: ...
