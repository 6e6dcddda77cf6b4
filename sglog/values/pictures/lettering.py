"""Writing short texts on pictures."""

from __future__ import annotations

import functools
import importlib.util
from pathlib import Path

import PIL.Image
from PIL import ImageDraw, ImageFont

Colour = tuple[int, int, int]
BLACK, WHITE = (0, 0, 0), (255, 255, 255)
_MAX_CHARACTERS = 200


def line_height(size: int) -> int:
    """Return the height of one line of text, with its margins."""
    return size * 4 // 3


@functools.lru_cache(maxsize=16)
def load_font(size: int) -> ImageFont.FreeTypeFont:
    """Load the font that matplotlib ships, without the cost of importing it.

    Pillow's own has only Latin letters, and only one size before version 10.1.
    """
    spec = importlib.util.find_spec("matplotlib")
    assert spec is not None and spec.origin is not None
    path = Path(spec.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf"
    return ImageFont.truetype(str(path), size)


@functools.lru_cache(maxsize=1024)
def stencil(text: str, size: int) -> PIL.Image.Image:
    """Return one line of text as a mask to paint through. Labels repeat, so it is cached."""
    line, font = " ".join(text[:_MAX_CHARACTERS].split()), load_font(size)
    mask = PIL.Image.new("L", (int(font.getlength(line)) + 5, line_height(size)))
    ImageDraw.Draw(mask).text((2, size // 12), line, 255, font)
    return mask


def wrapped(text: str, size: int, width: int, most_lines: int) -> list[str]:
    """Break a text into lines that fit `width`. If it needs more lines, it ends in an ellipsis."""
    rest, font = " ".join(text[:_MAX_CHARACTERS].split()), load_font(size)
    lines: list[str] = []
    while rest and len(lines) < most_lines:
        end = len(rest)
        while end > 1 and (length := font.getlength(rest[:end])) > width - 4:
            end = max(1, min(end - 1, int(end * (width - 4) / length)))
        if end < len(rest) and (space := rest.rfind(" ", 1, end + 1)) > 0:
            end = space
        lines.append(rest[:end])
        rest = rest[end:].lstrip()
    if rest:
        lines[-1] = lines[-1][:-1] + "…"
    return lines


def write(canvas: PIL.Image.Image, x: int, y: int, text: str, size: int, colour: Colour) -> None:
    """Write one line with its top left corner at (x, y)."""
    canvas.paste(colour, (x, y), stencil(text, size))
