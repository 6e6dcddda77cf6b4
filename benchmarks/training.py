"""How much logging slows a training loop, with a confidence interval.

A machine's speed drifts by more than the effect. So one loop runs many pairs of short blocks, one
with logging and one without, and the estimate is the mean of the pairs' differences.
"""

from __future__ import annotations

import itertools
import math
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from calls import photographs
from contenders import DirectMirror, Open, open_sglog, open_sglog_with_wandb, verify
from models import mlp
from rounds import duration, scratch, timed
from scipy import stats

_BLOCK_STEPS, _MEDIA_EVERY = 25, 100
# Unlogged steps end each block, so that it pays for the background work that it has caused.
_TAIL_SECONDS = 0.3
_ROUND_SECONDS = 13
_PAIRS_A_CYCLE = 8  # in which each place in the cycle of media is tried in both orders

Setup = tuple[str, Open, int]  # its name, its writer, and how many cores torch leaves free
SGLOG_SETUPS = [
    ("TensorBoard", open_sglog, 0),
    ("TensorBoard and W&B", open_sglog_with_wandb, 0),
    ("TensorBoard and W&B", open_sglog_with_wandb, 1),
]
SETUPS = [
    *SGLOG_SETUPS,
    ("Direct mirroring", DirectMirror, 0),
    ("Direct mirroring", DirectMirror, 1),
]


@dataclass
class Slowdown:
    """By what fraction logging slowed a step, and the half-width of the 95% interval."""

    title: str
    step_seconds: float
    fraction: float
    margin: float
    pairs: int

    def __str__(self) -> str:
        low, high = self.fraction - self.margin, self.fraction + self.margin
        return f"{self.fraction:.1%} ({low:.1%} to {high:.1%})"


def training(rounds: int, setups: Sequence[Setup] = SETUPS) -> list[Slowdown]:
    """Measure each setup for `_ROUND_SECONDS` a round, and for at least eight pairs of blocks."""
    cores, results = torch.get_num_threads(), []
    for name, open_writer, spare_cores in setups:
        torch.set_num_threads(max(1, cores - spare_cores))
        title = f"{name}, {'a core to spare' if spare_cores else 'torch on all cores'}"
        with scratch() as folder:
            results.append(result := _slowdown(title, open_writer, folder, rounds * _ROUND_SECONDS))
        print(f"\n{title}: a step of {duration(result.step_seconds)} slows by {result}", flush=True)
    torch.set_num_threads(cores)
    return results


def _slowdown(title: str, open_writer: Open, folder: Path, seconds_in_all: float) -> Slowdown:
    model, train = mlp(4, 512, 160 * torch.get_num_threads(), "cpu")
    grid = torch.cat([photo[:, ::4, ::4] for photo in photographs(8)], 2)
    tags, steps = [f"work/metric_{n}" for n in range(9)], itertools.count()
    writer = open_writer(folder)

    def logged_step() -> None:
        step = next(steps)
        writer.add_scalar("work/loss", train().detach(), step)
        for number, tag in enumerate(tags):
            writer.add_scalar(tag, 1 / (step + number + 1), step)
        if step % _MEDIA_EVERY == 0:
            writer.add_image("work/grid", grid.roll(step, 2), global_step=step)
            for name, parameter in model.named_parameters():
                writer.add_histogram(f"work/{name}", parameter, bins=64, global_step=step)

    def block(is_logged: bool, tail: int) -> None:
        for _ in range(_BLOCK_STEPS):
            logged_step() if is_logged else train()
        for _ in range(tail):
            train()

    for _ in range(_MEDIA_EVERY // _BLOCK_STEPS):  # so that every library has been loaded
        block(True, tail=0)
    tail = math.ceil(_TAIL_SECONDS * _BLOCK_STEPS / timed(lambda: block(False, tail=0)))
    plain, added = [], []
    deadline = time.monotonic() + seconds_in_all
    while (pair := len(added)) % _PAIRS_A_CYCLE or time.monotonic() < deadline:
        order = (True, False) if (pair + pair // 4) % 2 else (False, True)
        seconds = {is_logged: timed(lambda on=is_logged: block(on, tail)) for is_logged in order}
        plain.append(seconds[False] / (_BLOCK_STEPS + tail))
        added.append((seconds[True] - seconds[False]) / _BLOCK_STEPS)
    writer.close()
    logged, media = next(steps), 1 + len(list(model.parameters()))
    verify(folder, "work", 10 * logged + media * math.ceil(logged / _MEDIA_EVERY))

    step, pairs = statistics.mean(plain), len(added)
    margin = stats.t.ppf(0.975, pairs - 1) * stats.sem(added)
    return Slowdown(title, step, statistics.mean(added) / step, margin / step, pairs)
