"""The picture of a precision-recall curve."""

from __future__ import annotations

from collections.abc import Sequence

from sglog.values.charts.canvas import BLUE, GRID, MUTED, Canvas, text_width

_LEFT, _TOP, _SIDE = 84, 52, 520


def draw_pr_curve(precision: Sequence[float], recall: Sequence[float], title: str) -> Canvas:
    """Draw the points, in order, on axes from 0 to 1."""
    right, bottom = _LEFT + _SIDE, _TOP + _SIDE
    canvas = Canvas(right + 28, bottom + 72)
    for fifth in range(6):
        x, y = _LEFT + _SIDE * fifth / 5, bottom - _SIDE * fifth / 5
        canvas.draw.line([(x, _TOP), (x, bottom)], GRID)
        canvas.draw.line([(_LEFT, y), (right, y)], GRID)
        canvas.text(x, bottom + 18, f"{fifth / 5:g}", 18, colour=MUTED)
        canvas.text(_LEFT - 10, y, f"{fifth / 5:g}", 18, "rm", MUTED)
    canvas.text(_LEFT + _SIDE / 2, 26, title, 20)
    canvas.text(_LEFT + _SIDE / 2, bottom + 50, "Recall", 20)
    canvas.upright_text(22, _TOP + (_SIDE - text_width("Precision", 20)) / 2, "Precision", 20)
    pairs = zip(recall, precision, strict=True)
    points = [(_LEFT + _SIDE * x, bottom - _SIDE * y) for x, y in pairs]
    canvas.draw.line(points, BLUE, width=3)
    for x, y in points:
        canvas.draw.ellipse([x - 2, y - 2, x + 2, y + 2], BLUE)
    return canvas
