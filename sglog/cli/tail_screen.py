"""What `sglog tail` shows on a terminal. All text goes to rich as `Text`, so none is markup."""

from __future__ import annotations

import contextlib
import io
import signal
import sys
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from rich.cells import cell_len, set_cell_size
from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from sglog._util import metric_names
from sglog.cli import output, overview, tail_lines
from sglog.format import Alert
from sglog.reading.live import Snapshot
from sglog.reading.results import Scalars

_BLOCKS, _ASCII_BLOCKS = "▁▂▃▄▅▆▇█", "_.,-=+*#"
_NOT_FINITE = "!"
_LONGEST_SPARKLINE, _SHORTEST_SPARKLINE, _GAP = 60, 8, "  "
_VALUE_WIDTH = len("-1.2345e+100")
_ALERTS, _SUMMARY_VALUES = 4, 6
_COLORS = {"running": "green", "finished": "blue", "failed": "red", "interrupted": "yellow"}
_COLORS |= {"info": "blue", "warning": "yellow", "error": "red"}


def show(snapshots: Iterator[Snapshot], location: str) -> None:
    """Show each snapshot on a screen of its own, and leave the last one in the scrollback."""
    console, messages, last = Console(), io.StringIO(), None

    def frame(snapshot: Snapshot, notice: str = "") -> Group:
        width, height = console.size
        screen = Screen(width, height - 1, console.encoding)  # a line is left for the prompt
        return Group(*screen.lines(snapshot, location, notice))

    # Ending at once would leave the terminal without its cursor.
    on_sigterm = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        live = Live(console=console, screen=True, auto_refresh=False, redirect_stderr=False)
        with live, contextlib.redirect_stderr(messages):
            for last in snapshots:
                notice = messages.getvalue().rstrip().rpartition("\n")[2]
                live.update(frame(last, notice), refresh=True)
    finally:
        signal.signal(signal.SIGTERM, on_sigterm)
        sys.stderr.write(messages.getvalue())
        if last is not None:
            console.print(frame(last))


class Screen:
    """Lays a snapshot out in lines that fit a terminal's size and encoding."""

    def __init__(self, width: int, height: int, encoding: str) -> None:
        self._width, self._height, self._encoding = width, max(height, 1), encoding
        self._blocks = _BLOCKS if self._safe(_BLOCKS) == _BLOCKS else _ASCII_BLOCKS

    def lines(self, snapshot: Snapshot, location: str, notice: str = "") -> list[Text]:
        """Return the status, the alerts, the summary, and the curves that there is room for."""
        top = self._heading(snapshot, location)
        if notice:
            top.append(Text(self._fit(notice, self._width), "yellow"))
        room = max(self._height - len(top), 0)
        top += self._alerts(snapshot.alerts, room // 2)
        top += self._summary(snapshot, room // 4)
        if snapshot.curves:
            top += [Text(), *self._curves(snapshot.curves, self._height - len(top) - 1)]
        for line in top:
            line.no_wrap = True
            line.truncate(self._width, overflow="crop")
        return top[: self._height]

    def _heading(self, snapshot: Snapshot, location: str) -> list[Text]:
        status: str = snapshot.status
        if snapshot.launches > 1:
            status += f" (launch {snapshot.launches})"
        name = self._fit(location, self._width - len(status) - len(_GAP))
        color = _COLORS.get(snapshot.status, "")
        lines = [Text.assemble((status, f"bold {color}"), _GAP, (name, "bold"))]
        if snapshot.status == "waiting":
            return [*lines, Text("There is no run here yet.")]
        facts = [*tail_lines.progress_texts(snapshot), tail_lines.age_text(snapshot)]
        return lines + self._flow(facts)

    def _flow(self, texts: list[str]) -> list[Text]:
        """Put texts side by side, on as many lines as they need."""
        lines: list[str] = []
        for text in (self._fit(text, self._width) for text in texts):
            if lines and cell_len(lines[-1] + _GAP + text) <= self._width:
                lines[-1] += _GAP + text
            else:
                lines.append(text)
        return list(map(Text, lines))

    def _alerts(self, alerts: tuple[Alert, ...], room: int) -> list[Text]:
        """Return the latest alerts, each with its text if that is a single line."""
        if not alerts:
            return []
        shown, lines = alerts[-max(1, min(_ALERTS, room - 2)) :], [Text()]
        for alert in shown:
            detail = alert.text.strip()
            is_short = detail and "\n" not in detail
            text = self._safe(f"{alert.title}: {detail}" if is_short else alert.title)
            level = (alert.level, f"bold {_COLORS[alert.level]}")
            line = Text.assemble(level, (f" {output.ago(alert.time)}", "dim"), _GAP)
            lines.append(line.append(self._fit_start(text, self._width - line.cell_len)))
        if earlier := len(alerts) - len(shown):
            lines.append(Text(f"and {earlier} earlier; sglog show has all", "dim"))
        return lines

    def _summary(self, snapshot: Snapshot, room: int) -> list[Text]:
        items = sorted(snapshot.summary.items(), key=lambda item: metric_names.interest(item[0]))
        texts = [f"{key}={overview.brief_text(value)}" for key, value in items[:_SUMMARY_VALUES]]
        return [Text(), *self._flow(texts)][:room] if texts and room > 1 else []

    def _curves(self, curves: dict[str, Scalars], room: int) -> list[Text]:
        names = list(curves)[: room if len(curves) <= room else max(room - 1, 0)]
        steps = {name: str(curves[name].steps[-1]) for name in names}
        step_width = max(map(len, steps.values()), default=0)
        # A narrow terminal first shortens the names, and then loses the steps and the sparklines.
        left = self._width - _VALUE_WIDTH - len(_GAP)
        longest = max((cell_len(self._safe(name)) for name in names), default=0)
        name_width = min(longest, max(left // 2, min(left, 20), 1))
        left -= name_width + len(_GAP)
        has_steps = left - step_width - len(_GAP) >= 2 * _SHORTEST_SPARKLINE
        left -= (step_width + len(_GAP)) * has_steps
        lines = []
        for name in names:
            values = curves[name].values
            line = Text(set_cell_size(self._fit(name, name_width), name_width) + _GAP)
            number = output.number(float(values[-1])).rjust(_VALUE_WIDTH)
            line.append(number, "bold" if np.isfinite(values[-1]) else "bold red")
            if has_steps:
                line.append(_GAP + steps[name].rjust(step_width), "dim")
            if left >= _SHORTEST_SPARKLINE:
                spark = Text(sparkline(values, min(left, _LONGEST_SPARKLINE), self._blocks), "cyan")
                spark.highlight_regex(_NOT_FINITE, "bold red")
                line.append(_GAP).append(spark)
            lines.append(line)
        if hidden := len(curves) - len(names):
            lines.append(Text(f"and {hidden} more; --tag chooses", "dim"))
        return lines

    def _safe(self, text: str) -> str:
        """Spell out what the terminal could not show, now, so that widths come out right."""
        encoded = output.printable(text).encode(self._encoding, "backslashreplace")
        return encoded.decode(self._encoding)

    def _fit(self, text: str, width: int) -> str:
        """Return a text safe to show, cut in the middle if it is wider than `width`."""
        text = self._safe(text)
        lengths = range(min(len(text), width), 4, -1)
        fitting = (output.shortened(text, length) for length in lengths)
        fits = (short for short in fitting if cell_len(short) <= width)
        return next(fits, text if cell_len(text) <= width else set_cell_size(text, max(width, 0)))

    def _fit_start(self, text: str, width: int) -> str:
        return text if cell_len(text) <= width else set_cell_size(text, max(width - 3, 0)) + "..."


def sparkline(values: NDArray[np.float64], width: int, blocks: str) -> str:
    """Return a character for each value, or for the mean of each stretch if there are too many.

    A stretch with a NaN or an infinity gets a mark instead.
    """
    count = min(width, len(values))
    starts = np.arange(count) * len(values) // count
    sizes = np.diff(starts, append=len(values))
    with np.errstate(all="ignore"):
        means = np.add.reduceat(values / np.repeat(2 * sizes, sizes), starts)  # cannot overflow
    is_finite = np.isfinite(means)
    low, high = (means[is_finite].min(), means[is_finite].max()) if is_finite.any() else (0, 0)
    if high - low <= 1e-12 * abs(high):  # constant, but for rounding
        levels = np.full(count, len(blocks) // 2 - 1)
    else:
        levels = (np.where(is_finite, means, low) - low) / (high - low) * (len(blocks) - 1)
    marks = zip(np.rint(levels).astype(int), is_finite, strict=True)
    return "".join(blocks[level] if finite else _NOT_FINITE for level, finite in marks)
