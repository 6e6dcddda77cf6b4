"""Recognising other libraries' objects without importing those libraries."""

from __future__ import annotations

import sys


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


def is_plotly_figure(value: object) -> bool:
    return is_instance(value, "plotly.basedatatypes", "BaseFigure")


def is_data_frame(value: object) -> bool:
    return is_instance(value, "pandas", "DataFrame")


def is_omegaconf(value: object) -> bool:
    return is_instance(value, "omegaconf", "Container")
