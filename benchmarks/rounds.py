"""Running contenders in turn, and printing the ratios of their medians."""

from __future__ import annotations

import contextlib
import gc
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

Figures = tuple[float, ...]


@dataclass
class Comparison:
    """The seconds that each contender took for one kind of work. The first contender is sglog."""

    title: str
    results: Mapping[str, Figures]
    remark: str = ""


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="sglog-benchmark-") as folder:
        yield Path(folder)


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def in_turn(contenders: Mapping[str, Callable[[Path], Figures]], rounds: int) -> dict[str, Figures]:
    """Each one's median figures. They alternate, so that a slow minute is slow for all."""
    results: dict[str, list[Figures]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, measure in contenders.items():
            with scratch() as folder:
                gc.collect()
                results[name].append(measure(folder))
    return {n: tuple(map(statistics.median, zip(*r, strict=True))) for n, r in results.items()}


def duration(seconds: float) -> str:
    units = (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6))
    unit, size = next((item for item in units if abs(seconds) >= item[1]), units[-1])
    return f"{seconds / size:.3g} {unit}"


def compare(
    title: str, columns: tuple[str, ...], results: Mapping[str, Figures], remark: str = ""
) -> Comparison:
    """Print the results, sglog's first, with each peer's time as a multiple of sglog's."""
    ours = next(iter(results.values()))
    print(f"\n{title:44}" + "".join(f"{column:>22}" for column in columns))
    for name, figures in results.items():
        cells = (
            duration(time) + ("" if figures is ours else f" ({time / own:.3g}x)")
            for time, own in zip(figures, ours, strict=True)
        )
        print(f"  {name:42}" + "".join(f"{cell:>22}" for cell in cells), flush=True)
    if remark:
        print(f"  {remark}", flush=True)
    return Comparison(title, results, remark)
