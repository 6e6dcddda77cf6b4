"""The picture of a confusion matrix, which shows less detail as the classes grow in number.

Up to 20 classes, each cell has its count. Up to 100, each class has its name. Past 20, the most
frequent mistakes are also listed in words, since no reader can trace one pixel to its row.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from PIL import Image

from sglog.values.arrays import Array
from sglog.values.charts.canvas import BLUE, GRID, INK, MUTED, RED, WHITE, Canvas, text_width

_MOST_WITH_COUNTS, _MOST_WITH_NAMES, _LISTED_MISTAKES = 20, 100, 10
_NAME_CHARACTERS = 24


def draw_confusion_matrix(counts: Array, class_names: Sequence[str]) -> Canvas:
    """Draw the counts, whose rows are the true classes. A cell's shade is its share of its row."""
    classes, names = len(counts), [_shortened(name) for name in class_names]
    has_counts = classes <= _MOST_WITH_COUNTS
    cell = max(40, 480 // classes) if has_counts else max(1, min(32, 1200 // classes))
    side = cell * classes
    stride = 1 if classes <= _MOST_WITH_NAMES else 5 * -(-classes // 200)
    size, heading = min(20, cell * stride - 1), max(20, side // 40)
    widest = max(text_width(name, size) for name in names[::stride])
    is_upright = widest > cell * stride - 6
    left, top = 2 * heading + widest + 16, 4 * heading
    right, bottom = left + side, top + side
    mistakes = [] if has_counts else _frequent_mistakes(counts, names)
    below = (widest if is_upright else size) + 16
    list_top, list_size = bottom + below + 2 * heading, 3 * heading // 2
    width = max([right, *(heading + text_width(line, list_size) for line in mistakes)])
    canvas = Canvas(width + heading, list_top + 2 * heading * (len(mistakes) + bool(mistakes)))

    colours = _colours(counts)
    cells = Image.fromarray(colours).resize((side, side), Image.Resampling.NEAREST)
    canvas.image.paste(cells, (left, top))
    for at in range(0, classes + 1, 1 if cell >= 16 else classes):  # finer ones shimmer
        canvas.draw.line([(left + at * cell, top), (left + at * cell, bottom)], GRID)
        canvas.draw.line([(left, top + at * cell), (right, top + at * cell)], GRID)
    if cell < 3:
        _enlarge_dots(canvas, counts, colours, left, top, cell)
    if has_counts:
        _write_counts(canvas, counts, colours, left, top, cell)
    for at in range(0, classes, stride):
        middle = (at + 0.5) * cell
        canvas.text(left - 8, top + middle, names[at], size, "rm")
        if is_upright:
            canvas.upright_text(left + middle, bottom + 8, names[at], size)
        else:
            canvas.text(left + middle, bottom + 8 + size / 2, names[at], size)

    total, centre = int(counts.sum()), left + side / 2
    title = f"Accuracy {counts.trace() / total:.1%} of {total:,}" if total else "No examples"
    canvas.text(centre, 1.2 * heading, title, heading)
    legend = "Shade: share of the true class. Red: mistakes."
    canvas.text(centre, 2.7 * heading, legend, heading * 3 // 4, colour=MUTED)
    canvas.text(centre, bottom + below + heading, "Predicted", heading)
    canvas.upright_text(heading, top + side / 2 - heading, "True", heading)
    for number, line in enumerate(mistakes, 1):  # below: TensorBoard fits a picture by its width
        y = list_top + 2 * heading * number
        canvas.text(heading, y, line, list_size, "lm", INK if number > 1 else MUTED)
    return canvas


def _shortened(name: str) -> str:
    line = " ".join(name[: 4 * _NAME_CHARACTERS].split())
    return line if len(line) <= _NAME_CHARACTERS else f"{line[:15]}…{line[-8:]}"


def _colours(counts: Array) -> Array:
    """Return each cell's RGB colour. Even one example in a million leaves a visible tint."""
    rows, columns = np.nonzero(counts)
    shares = counts[rows, columns] / counts.sum(1)[rows]
    strength = (0.06 + 0.94 * np.sqrt(shares))[:, None]
    full = np.where((rows == columns)[:, None], BLUE, RED)
    colours = np.full((*counts.shape, 3), 255, np.uint8)
    colours[rows, columns] = 255 - strength * (255 - full)
    return colours


def _enlarge_dots(
    canvas: Canvas, counts: Array, colours: Array, left: int, top: int, cell: int
) -> None:
    """Draw the cells that hold a tenth of their row larger, so that they show in a thumbnail."""
    rows, columns = np.nonzero(10 * counts >= counts.sum(1, keepdims=True).clip(1))
    for at in np.argsort(counts[rows, columns], kind="stable"):
        x, y = left + columns[at] * cell, top + rows[at] * cell
        colour = tuple(colours[rows[at], columns[at]].tolist())
        canvas.draw.rectangle([x - 1, y - 1, x + cell, y + cell], colour)


def _write_counts(
    canvas: Canvas, counts: Array, colours: Array, left: int, top: int, cell: int
) -> None:
    texts = {(row, column): _brief(counts[row, column]) for row, column in np.argwhere(counts)}
    widest = max((text_width(text, 100) for text in texts.values()), default=100)
    size = min(36, cell * 2 // 5, 88 * cell // widest)
    for (row, column), text in texts.items():
        colour = WHITE if colours[row, column, 1] < 130 else INK
        x, y = left + (column + 0.5) * cell, top + (row + 0.5) * cell
        canvas.text(x, y, text, size, colour=colour)


def _brief(count: int) -> str:
    if count < 10_000:
        return str(count)
    return f"{count / 1e3:.0f}k" if count < 999_500 else f"{count / 1e6:.1f}M"


def _frequent_mistakes(counts: Array, names: Sequence[str]) -> list[str]:
    """Return a heading and a line for each, or nothing if there are no mistakes."""
    cells = np.argwhere(counts)
    cells = cells[cells[:, 0] != cells[:, 1]]
    order = np.argsort(-counts[cells[:, 0], cells[:, 1]], kind="stable")[:_LISTED_MISTAKES]
    lines = [f"{names[i]} → {names[j]}: {counts[i, j]:,}" for i, j in cells[order]]
    return ["Most mistakes, true → predicted", *lines] if lines else []
