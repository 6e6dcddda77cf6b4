"""Rendering a matplotlib figure as a PNG, which is logged as the image kind."""

from __future__ import annotations

import io
import struct
import sys
from typing import Any

from sglog._util import describe_value
from sglog.values.foreign import is_figure, is_plotly_figure
from sglog.values.payload import Deferred, Encoded


def figure_payload(figure: Any, close: bool = True) -> Encoded | Deferred:
    """Render a figure, or the figure of an Axes or a seaborn grid. With `close`, close it too.

    This happens on the calling thread, because matplotlib is not thread-safe. A plotly figure is
    not rendered: it is a kind of its own.
    """
    if is_plotly_figure(figure):
        from sglog.values.encoders.plotly_figures import plotly_payload

        return plotly_payload(figure)
    if not is_figure(figure):
        if not is_figure(getattr(figure, "figure", None)):  # an Axes, or a seaborn grid
            raise TypeError(f"expected a plotly or matplotlib Figure, got {describe_value(figure)}")
        figure = figure.figure
    buffer = io.BytesIO()
    try:
        figure.savefig(buffer, format="png")
    except (RuntimeError, OverflowError) as error:
        raise ValueError(f"matplotlib could not draw the figure: {error}") from error
    if close and (pyplot := sys.modules.get("matplotlib.pyplot")):
        pyplot.close(figure)
    png = buffer.getvalue()
    width, height = struct.unpack_from(">II", png, 16)
    return Encoded("image", data=png, suffix=".png", meta={"height": height, "width": width})
