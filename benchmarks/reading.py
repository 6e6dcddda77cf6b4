"""Reading a million scalars back, against TensorBoard's EventAccumulator."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from rounds import Figures, compare, in_turn, scratch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.tensorboard import SummaryWriter

import sglog

STEPS, TAGS = 100_000, 10

Curves = dict[str, tuple[np.ndarray, np.ndarray]]  # the steps and values of each tag


def reading(rounds: int) -> None:
    with scratch() as root:
        writers = {"add_scalars": _in_rows, "add_scalar": _one_by_one, "SummaryWriter": _by_torch}
        for name, write in writers.items():
            write(root / name)
        _compare([root / name for name in writers], rounds)


def _rows() -> Iterator[tuple[int, dict[str, float]]]:
    for step in range(STEPS):
        yield step, {f"train/metric_{tag}": math.sin(step + tag) for tag in range(TAGS)}


def _in_rows(folder: Path) -> None:
    with sglog.TensorBoardLogger(checkpoints_dir_path=folder) as logger:
        for step, row in _rows():
            logger.add_scalars(row, step)


def _one_by_one(folder: Path) -> None:
    with sglog.TensorBoardLogger(checkpoints_dir_path=folder) as logger:
        _add_each(logger.add_scalar)


def _by_torch(folder: Path) -> None:
    with SummaryWriter(folder, max_queue=10_000) as writer:
        _add_each(writer.add_scalar)


def _add_each(add_scalar: Callable[[str, float, int], None]) -> None:
    for step, row in _rows():
        for tag, value in row.items():
            add_scalar(tag, value, step)


def _compare(folders: list[Path], rounds: int) -> None:
    expected: Curves = {}

    def contender(read: Callable[[Path], tuple[float, Curves]]) -> Callable[[Path], Figures]:
        def measure(folder: Path) -> float:
            seconds, curves = read(folder)
            assert sum(len(steps) for steps, _ in curves.values()) == STEPS * TAGS
            for tag, (steps, values) in curves.items():
                first_steps, first_values = expected.setdefault(tag, (steps, values))
                assert np.array_equal(steps, first_steps)
                # Event files hold float32.
                assert np.array_equal(values.astype("f4"), first_values.astype("f4"))
            return seconds

        return lambda _: tuple(map(measure, folders))

    readers = {"sglog.read_run": _read_run, "EventAccumulator": _accumulator}
    results = in_turn({name: contender(read) for name, read in readers.items()}, rounds)
    title = f"Reading {STEPS * TAGS:,} scalars, logged by"
    compare(title, tuple(folder.name for folder in folders), results)


def _read_run(folder: Path) -> tuple[float, Curves]:
    start = time.perf_counter()
    run = sglog.read_run(folder)
    curves = [run.scalars(tag) for tag in run.tags]
    return time.perf_counter() - start, {item.tag: (item.steps, item.values) for item in curves}


def _accumulator(folder: Path) -> tuple[float, Curves]:
    """Making arrays of its events is not counted against it."""
    start = time.perf_counter()
    accumulator = EventAccumulator(str(folder), size_guidance={"scalars": 0}).Reload()
    curves = {tag: accumulator.Scalars(tag) for tag in accumulator.Tags()["scalars"]}
    return time.perf_counter() - start, {
        tag: (np.array([event.step for event in curve]), np.array([event.value for event in curve]))
        for tag, curve in curves.items()
    }
