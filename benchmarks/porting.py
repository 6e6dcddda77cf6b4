"""The same calls through `sglog.SummaryWriter` and through torch's: only the import differs."""

from __future__ import annotations

import functools
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from rounds import Comparison, Figures, compare, in_turn, timed
from skimage import data
from tensorboard.compat.proto.event_pb2 import Event
from torch.utils import tensorboard

import sglog
from sglog.format import tfrecord

WRITERS = {"sglog.SummaryWriter": sglog.SummaryWriter, "torch's": tensorboard.SummaryWriter}
_MEDIA_EVERY = 100  # steps


def _count_values(folder: Path) -> int:
    files = (tfrecord.unchecked_payloads(path.read_bytes()) for path in folder.rglob("events.*"))
    return sum(len(Event.FromString(event).summary.value) for file in files for event in file)


def _race(
    title: str, log: Callable[[Any, int], None], steps: int, values: int, rounds: int
) -> Comparison:
    def measure(writer_class: Any, folder: Path) -> Figures:
        writer = writer_class(str(folder))
        in_call = timed(lambda: [log(writer, step) for step in range(steps)])
        in_close = timed(writer.close)
        if (count := _count_values(folder)) != values:
            raise AssertionError(f"{writer_class} wrote {count} of {values} values")
        return in_call / steps, (in_call + in_close) / steps

    results = in_turn({n: functools.partial(measure, w) for n, w in WRITERS.items()}, rounds)
    return compare(title, ("in the call", "in total"), results)


def summary_writer(rounds: int, steps: int = 4000) -> list[Comparison]:
    losses = [random.random() for _ in range(steps)]
    photo = torch.tensor(data.astronaut()[::2, ::2]).permute(2, 0, 1) / 255
    weights = torch.randn(100_000)

    def scalar(writer: Any, step: int) -> None:
        writer.add_scalar("loss", losses[step], step)

    def scalars(writer: Any, step: int) -> None:
        writer.add_scalars("loss", {"train": losses[step], "valid": losses[-step]}, step)

    def script(writer: Any, step: int) -> None:
        for number in range(5):
            writer.add_scalar(f"metric_{number}", losses[step - number], step)
        if step % _MEDIA_EVERY == 0:
            writer.add_image("photo", photo.roll(step, 2), step)
            for number in range(4):
                writer.add_histogram(f"weights_{number}", weights * (1 + losses[step]), step)

    in_script = 5 * steps + 5 * len(range(0, steps, _MEDIA_EVERY))
    return [
        _race("Ported: add_scalar", scalar, steps, steps, rounds),
        _race("Ported: add_scalars of 2", scalars, steps, 2 * steps, rounds),
        _race("Ported: a script's step, with media", script, steps, in_script, rounds),
    ]
