"""Drawing a matplotlib figure. It happens on the calling thread: matplotlib is not thread-safe."""

from __future__ import annotations

import io
import sys
from typing import TYPE_CHECKING

from sglog.values.foreign import figure_of

if TYPE_CHECKING:
    from PIL.Image import Image


def drawn_png(value: object, close: bool) -> bytes:
    """Return the PNG file of what `figure_of` finds a figure in. With `close`, close that too."""
    figure, buffer = figure_of(value), io.BytesIO()
    try:
        figure.savefig(buffer, format="png")
    except (RuntimeError, OverflowError) as error:
        raise ValueError(f"matplotlib could not draw the figure: {error}") from error
    if close and (pyplot := sys.modules.get("matplotlib.pyplot")):
        pyplot.close(figure)
    return buffer.getvalue()


def drawn_picture(value: object, close: bool) -> Image:
    """Return a figure as a PIL image, for a grid or for a table's cell."""
    import PIL.Image

    return PIL.Image.open(io.BytesIO(drawn_png(value, close)))
