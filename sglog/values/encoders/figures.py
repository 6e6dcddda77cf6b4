"""What `add_figure` takes. A matplotlib figure is logged as the image kind."""

from __future__ import annotations

import struct
from typing import Any

from sglog._util import describe_value
from sglog.values.encoders.drawing import drawn_picture, drawn_png
from sglog.values.foreign import figure_of, is_instance, is_plotly_figure, wandb_type
from sglog.values.payload import Deferred, Encoded

MAX_FIGURES = 256  # in one grid


def figure_payload(figure: Any, close: bool = True) -> Encoded | Deferred:
    """Draw a figure, the figure of an Axes, or a list of those as a grid. With `close`, close it.

    A plotly figure is not drawn, and it and W&B's charts are kinds of their own.
    """
    if is_plotly_figure(figure) or wandb_type(figure) == "Plotly":
        from sglog.values.encoders.plotly_figures import plotly_payload

        return plotly_payload(figure)
    if wandb_type(figure) == "CustomChart":
        from sglog.values.encoders.wandb_charts import chart_payload

        return chart_payload(figure)
    figures = _distinct_figures(figure)
    if len(figures) > 1:
        from sglog.values.encoders.images import grid_payload

        return grid_payload([drawn_picture(item, close) for item in figures])
    png = drawn_png(figures[0], close)
    width, height = struct.unpack_from(">II", png, 16)
    return Encoded("image", data=png, suffix=".png", meta={"height": height, "width": width})


def _distinct_figures(value: Any) -> list[Any]:
    """Return each figure once: the axes of `plt.subplots` and the lines of `plot` share theirs."""
    if is_instance(value, "numpy", "ndarray") and value.dtype == object:
        value = value.ravel().tolist()
    items = value if isinstance(value, list | tuple) and value else [value]
    for item in items:
        if figure_of(item) is None:
            expected = (
                "a plotly or matplotlib Figure" if item is value else "matplotlib's in a list"
            )
            raise TypeError(f"expected {expected}, got {describe_value(item)}")
    figures = list(dict.fromkeys(map(figure_of, items)))
    if len(figures) > MAX_FIGURES:
        raise ValueError(f"expected at most {MAX_FIGURES} figures, got {len(figures):,}")
    return figures
