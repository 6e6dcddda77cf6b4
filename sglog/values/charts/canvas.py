"""A white picture to draw a chart on."""

from __future__ import annotations

from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from sglog.values import png
from sglog.values.payload import Encoded
from sglog.values.pictures.lettering import load_font

Colour = tuple[int, int, int]
WHITE, GRID, MUTED, INK = (255, 255, 255), (224, 224, 224), (110, 110, 110), (30, 30, 30)
BLUE, RED = (8, 81, 156), (203, 50, 20)


def text_width(text: str, size: int) -> int:
    """Return how many pixels wide a line of text is."""
    return round(load_font(size).getlength(text))


class Canvas:
    """An RGB picture, with Pillow's `draw` for shapes."""

    def __init__(self, width: int, height: int) -> None:
        self.image = Image.new("RGB", (width, height), WHITE)
        self.draw = ImageDraw.Draw(self.image)

    def text(
        self, x: float, y: float, text: str, size: int, anchor: str = "mm", colour: Colour = INK
    ) -> None:
        """Write one line. `anchor` is Pillow's: "lm", "mm" or "rm" for left, middle or right."""
        self.draw.text((x, y), text, colour, load_font(size), anchor)

    def upright_text(self, x: float, top: float, text: str, size: int) -> None:
        """Write one line that reads upwards, is centred on `x` and ends at `top`."""
        mask = Image.new("L", (text_width(text, size) + 2, 2 * size))
        ImageDraw.Draw(mask).text((0, size), text, 255, load_font(size), "lm")
        self.image.paste(INK, (round(x) - size, round(top)), mask.rotate(90, expand=True))

    def encode(self, kind: str, **fields: Any) -> Encoded:
        """Return a value whose file is this picture. `fields` are further ones of `Encoded`."""
        meta = {"height": self.image.height, "width": self.image.width}
        data = png.encode(np.asarray(self.image))
        return Encoded(kind, data=data, suffix=".png", meta=meta, **fields)
