"""Painting a picture's boxes and masks, for the backends that have no layers of their own.

Each named layer gets a panel of its own, since a prediction painted over the truth shows neither.
"""

from __future__ import annotations

import colorsys
import functools
import math
from collections.abc import Mapping

import numpy as np
import PIL.Image
from PIL import ImageDraw

from sglog.values.arrays import Array
from sglog.values.pictures import lettering
from sglog.values.pictures.boxes import Boxes, box_classes, box_details
from sglog.values.pictures.layers import UNNAMED_BOXES, UNNAMED_MASK
from sglog.values.pictures.lettering import BLACK, WHITE, Colour
from sglog.values.pictures.value import Image

IGNORE_INDEX = 255
_SMALLEST_SIDE, _LARGEST_SIDE = 256, 2048  # of a panel's longer side
_PANELS_A_ROW, _GAP = 4, 4
_MASK_OPACITY = 128
_MOST_IN_LEGEND = 40
_BACKGROUND_NAMES = ("background", "bg", "")
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


@functools.lru_cache(maxsize=4096)
def class_colour(class_id: int) -> Colour:
    """Return a class's colour, which depends on its id alone. Neighbouring ids differ widely."""
    hue = (0.58 + class_id * _GOLDEN_RATIO) % 1
    saturation, brightness = ((0.9, 1.0), (1.0, 0.8), (0.55, 1.0))[class_id // 4 % 3]
    red, green, blue = (round(255 * x) for x in colorsys.hsv_to_rgb(hue, saturation, brightness))
    return red, green, blue


def to_rgb(levels: Array) -> PIL.Image.Image:
    """Convert HWC uint8 pixels with 1, 3 or 4 channels. What is transparent becomes white."""
    picture = PIL.Image.fromarray(levels[..., 0] if levels.shape[2] == 1 else levels)
    if picture.mode == "RGBA":
        picture = PIL.Image.alpha_composite(PIL.Image.new("RGBA", picture.size, WHITE), picture)
    return picture if picture.mode == "RGB" else picture.convert("RGB")


def draw(image: Image, levels: Array) -> Array:
    """Return the drawing of a picture whose uint8 pixels are `levels`, as an RGB array."""
    base, masks = _legible(to_rgb(levels)), image.masks
    named = [
        *(n for n in image.boxes if n != UNNAMED_BOXES),
        *(n for n in masks if n != UNNAMED_MASK),
    ]
    titles = list(dict.fromkeys(named))
    # A viewer shrinks the whole drawing to a card, so lines and letters grow with its width.
    width = base.width * min(len(titles) or 1, _PANELS_A_ROW)
    size = max(12, min(width // 50, base.width // 25))
    panels, shown = [], set()
    for title in titles or [""]:
        panel = base.copy()
        for name in (name for name in masks if name in (title, UNNAMED_MASK)):
            shown.update(_paint_mask(panel, masks[name], image.class_names))
        for name in (name for name in image.boxes if name in (title, UNNAMED_BOXES)):
            _paint_boxes(panel, image.boxes[name], image, size)
        panels.append(panel)
    legend = {number: image.class_names.get(number, str(number)) for number in sorted(shown)}
    return np.asarray(_assemble(panels, titles, legend, max(12, width // 32)))


def _legible(picture: PIL.Image.Image) -> PIL.Image.Image:
    """Enlarge a picture that labels would cover, and shrink one that no screen could show."""
    side = max(picture.size)
    if side > _LARGEST_SIDE:
        return picture.reduce(math.ceil(side / _LARGEST_SIDE))
    if (factor := math.ceil(_SMALLEST_SIDE / side)) > 1:
        size = picture.width * factor, picture.height * factor
        return picture.resize(size, PIL.Image.Resampling.NEAREST)
    return picture


def _is_painted(class_id: int, names: Mapping[int, str]) -> bool:
    if class_id == 0:
        return names.get(0, "").strip("_").lower() not in _BACKGROUND_NAMES
    return class_id > 0 and (class_id != IGNORE_INDEX or class_id in names)


def _paint_mask(panel: PIL.Image.Image, mask: Array, names: Mapping[int, str]) -> list[int]:
    """Tint the panel by class, and return the ids that were painted."""
    if mask.min() >= 0 and mask.max() < 2**16:  # counting is much faster than sorting
        indices = mask.astype(np.intp, copy=False)
        places = np.flatnonzero(np.bincount(indices.ravel()))
        ids = places
    else:
        ids, indices = np.unique(mask, return_inverse=True)
        places = np.arange(len(ids))
    palette, painted = np.zeros((places[-1] + 1, 4), np.uint8), []
    for place, class_id in zip(places.tolist(), ids.tolist(), strict=True):
        if _is_painted(class_id, names):
            palette[place] = (*class_colour(class_id), _MASK_OPACITY)
            painted.append(class_id)
    tints = palette.view(np.uint32).take(indices).view(np.uint8).reshape(*mask.shape, 4)
    overlay = PIL.Image.fromarray(tints).resize(panel.size, PIL.Image.Resampling.NEAREST)
    panel.paste(overlay, mask=overlay)
    return painted


def _paint_boxes(panel: PIL.Image.Image, boxes: Boxes, image: Image, size: int) -> None:
    """Outline the boxes, and then label them, with the most confident on top."""
    height, width = image.data.shape[:2]
    classes = box_classes(boxes, image.class_names) or [(0, "")] * len(boxes)
    corners = boxes.xyxy.reshape(-1, 2, 2)
    low, high = corners.min(1), corners.max(1)
    is_seen = np.isfinite(boxes.xyxy).all(1) & (high >= 0).all(1) & (low <= (width, height)).all(1)
    scaled = np.hstack([low, high]).clip(0, (width, height) * 2) * (
        (panel.width / width, panel.height / height) * 2
    )
    edges = np.nan_to_num(scaled).round().clip(0, (panel.width - 1, panel.height - 1) * 2)
    order = np.arange(len(boxes)) if boxes.scores is None else np.argsort(boxes.scores)
    places, seen = edges.astype(int).tolist(), order[is_seen[order]].tolist()
    pen, details = ImageDraw.Draw(panel), box_details(boxes)
    for number in seen:
        pen.rectangle(places[number], outline=class_colour(classes[number][0]), width=size // 5)
    for number in seen:
        class_id, name = classes[number]
        score = "" if boxes.scores is None else f"{boxes.scores[number]:.2f}"
        caption = details[number].get("caption")
        words = [caption] if caption else [word for word in (name, score) if word]
        left, top = places[number][:2]
        x = max(0, min(left, panel.width - _width(words, size)))
        above = top - lettering.line_height(size)
        _paint_label(panel, x, above if above >= 0 else top, words, class_colour(class_id), size)


def _width(words: list[str], size: int) -> int:
    return sum(lettering.stencil(word, size).width for word in words)


def _paint_label(
    canvas: PIL.Image.Image, x: int, y: int, words: list[str], colour: Colour, size: int
) -> None:
    ink = BLACK if 0.3 * colour[0] + 0.59 * colour[1] + 0.11 * colour[2] > 140 else WHITE
    for word in words:
        width = lettering.stencil(word, size).width
        canvas.paste(colour, (x, y, x + width, y + lettering.line_height(size)))
        lettering.write(canvas, x, y, word, size, ink)
        x += width


def _assemble(
    panels: list[PIL.Image.Image], titles: list[str], legend: Mapping[int, str], size: int
) -> PIL.Image.Image:
    """Lay out the panels under their titles, with the masks' classes below."""
    if not titles and not legend:
        return panels[0]
    line, (width, height) = lettering.line_height(size), panels[0].size
    header, columns = line if titles else 0, min(len(panels), _PANELS_A_ROW)
    full_width = columns * (width + _GAP) - _GAP
    x, y, chips = 0, math.ceil(len(panels) / columns) * (header + height + _GAP), []
    entries = [(name, class_colour(number)) for number, name in legend.items()]
    if len(entries) > _MOST_IN_LEGEND:
        entries[_MOST_IN_LEGEND:] = [(f"and {len(entries) - _MOST_IN_LEGEND} more", WHITE)]
    for name, colour in entries:
        if x and x + _width([name], size) > full_width:
            x, y = 0, y + line + _GAP
        chips.append((x, y, [name], colour))
        x += _width([name], size) + _GAP
    canvas = PIL.Image.new("RGB", (full_width, y + line if chips else y - _GAP), WHITE)
    for number, panel in enumerate(panels):
        row, column = divmod(number, columns)
        left, top = column * (width + _GAP), row * (header + height + _GAP)
        canvas.paste(panel, (left, top + header))
        for title in lettering.wrapped(titles[number], size, width, 1) if titles else ():
            lettering.write(canvas, left, top, title, size, BLACK)
    for chip in chips:
        _paint_label(canvas, *chip, size)
    return canvas
