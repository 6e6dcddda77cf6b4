"""Recognising other libraries' objects without importing those libraries.

Where several libraries share a protocol, as for arrays, frames and metrics, that is what is asked.
"""

from __future__ import annotations

import sys
from collections.abc import Mapping
from types import ModuleType
from typing import Any


def is_instance(value: object, module: str, name: str) -> bool:
    """Return `isinstance(value, module.name)`, without importing the module.

    If the module is not loaded, no instance can exist.
    """
    kind = getattr(sys.modules.get(module), name, None)
    return kind is not None and isinstance(value, kind)


def is_tensor(value: object) -> bool:
    return is_instance(value, "torch", "Tensor")


def is_plain_tensor(value: object) -> bool:
    """Return whether `value` is a `torch.Tensor` and of no subclass. Faster than `is_tensor`."""
    kind = type(value)
    return kind.__name__ == "Tensor" and kind.__module__ == "torch"


def is_pil_image(value: object) -> bool:
    return is_instance(value, "PIL.Image", "Image")


def is_figure(value: object) -> bool:
    return is_instance(value, "matplotlib.figure", "Figure")


def figure_of(value: Any) -> Any:
    """Return the matplotlib figure of a figure, an Axes, a seaborn grid or pyplot, or else None."""
    if isinstance(value, ModuleType) and value.__name__ == "matplotlib.pyplot":
        return value.gcf()
    figure = value if is_figure(value) else getattr(value, "figure", None)
    return figure if is_figure(figure) else None


def is_plotly_figure(value: object) -> bool:
    return is_instance(value, "plotly.basedatatypes", "BaseFigure")


def _defines(value: object, *names: str) -> bool:
    """Ask the class, since the object's own `__getattr__` may answer to any name."""
    return all(hasattr(type(value), name) for name in names)


def is_array(value: object) -> bool:
    """Whether a value gives an array by numpy's protocols or DLPack, or is one of scipy's."""
    protocols = ("__array__", "__array_interface__", "__dlpack__", "toarray")
    return not isinstance(value, type) and any(hasattr(value, name) for name in protocols)


def column_names(value: Any) -> list[Any] | None:
    """Return the names by which a frame gives its columns, or None if `value` is no frame.

    That covers pandas, polars, pyarrow, Hugging Face's datasets and numpy's structured arrays.
    """
    if isinstance(value, Mapping) or not _defines(value, "__getitem__", "__len__"):
        return None
    if is_instance(value, "numpy", "ndarray"):
        return list(value.dtype.names) if value.dtype.names and value.ndim == 1 else None
    # pandas answers to the name of any column, and pyarrow's `columns` are the data.
    is_arrow_like = _defines(value, "column_names") or not _defines(value, "columns")
    names = getattr(value, "column_names", None) if is_arrow_like else None
    names = getattr(value, "columns", None) if names is None else names
    return None if names is None or callable(names) else list(names)


def is_arrow_stream(value: object) -> bool:
    """Whether a value gives rows by Arrow's protocol, as a database's result can."""
    return _defines(value, "__arrow_c_stream__") and not is_array(value)


def is_data_frame(value: object) -> bool:
    return is_arrow_stream(value) or column_names(value) is not None


def is_series(value: object) -> bool:
    """Whether a value is one column with a label for each item, as pandas has them."""
    return _defines(value, "to_frame", "index", "items")


def is_keyed(value: object) -> bool:
    """Whether `dict(value)` gives a value's parts, as it does for torch's `ParameterDict`."""
    return _defines(value, "keys", "__getitem__") and not is_array(value)


def is_binned(value: Any) -> bool:
    """Whether a value is counts and rising edges, as `numpy.histogram` and torch's return them."""
    if not (isinstance(value, tuple) and len(value) == 2 and all(map(is_array, value))):
        return False
    counts, edges = value
    shapes = [tuple(getattr(part, "shape", ())) for part in value]
    fits = len(shapes[0]) == 1 and shapes[1] == (shapes[0][0] + 1,)
    return fits and bool((counts >= 0).all() and (edges[1:] > edges[:-1]).all())


def is_missing(value: Any) -> bool:
    """Whether a value is None, or what pandas or numpy have in the place of a missing one."""
    if is_instance(value, "numpy", "datetime64") or is_instance(value, "numpy", "timedelta64"):
        return bool(value != value)
    markers = (("pandas", "NA"), ("pandas", "NaT"), ("numpy.ma", "masked"))
    return value is None or any(value is getattr(sys.modules.get(m), n, None) for m, n in markers)


def is_metric(value: object) -> bool:
    """Whether a value gathers batches and computes a result, as those of torchmetrics do."""
    return _defines(value, "update", "compute")


def wandb_type(value: object) -> str | None:
    """Return the name of a value's class in W&B's client, such as "Image", or None if it has none.

    For the user's own subclass, that is the name of its base.
    """
    if is_instance(value, "wandb.plot", "CustomChart"):
        return "CustomChart"
    if not is_instance(value, "wandb.data_types", "WBValue"):
        return None
    bases = type(value).__mro__
    return next(base.__name__ for base in bases if base.__module__.startswith("wandb."))


def is_omegaconf(value: object) -> bool:
    return is_instance(value, "omegaconf", "Container")
