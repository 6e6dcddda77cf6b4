"""The cost of each kind of call: on the calling thread, and in total until all is on the disk."""

from __future__ import annotations

import functools
import random
import statistics
from collections.abc import Callable, Mapping
from pathlib import Path

import torch
from contenders import (
    DirectMirror,
    Open,
    Peer,
    Writer,
    in_tensorboard,
    open_sglog,
    open_sglog_with_wandb,
    open_tensorboardx,
    verify,
)
from rounds import Figures, compare, in_turn, timed
from skimage import data

LOCAL = {"sglog": open_sglog, "SummaryWriter": Peer, "tensorboardX": open_tensorboardx}
MIRRORED = {"sglog": open_sglog_with_wandb, "direct mirroring": DirectMirror}


def photographs(count: int) -> list[torch.Tensor]:
    """3 x 512 x 512 floats, no two alike."""
    originals = [data.astronaut(), data.immunohistochemistry(), data.retina()[450:962, 450:962]]
    originals.append(data.hubble_deep_field()[:512, :512])
    tensors = [torch.tensor(photo).permute(2, 0, 1).contiguous() / 255 for photo in originals]
    return [tensors[n % len(tensors)].roll(7 * n, 2) for n in range(count)]


def _race(
    title: str,
    contenders: Mapping[str, Open],
    log: Callable[[Writer], None],
    steps: int,
    values: int,
    rounds: int,
) -> None:
    png_bytes: dict[str, float] = {}

    def measure(name: str, folder: Path) -> Figures:
        writer = contenders[name](folder)
        in_call, in_close = timed(lambda: log(writer)), timed(writer.close)
        verify(folder, "work", steps * values)
        if "image" in title and name not in png_bytes:
            images = (value.image for value in in_tensorboard(folder, "work"))
            png_bytes[name] = statistics.mean(len(image.encoded_image_string) for image in images)
        return in_call / steps, (in_call + in_close) / steps

    results = in_turn({name: functools.partial(measure, name) for name in contenders}, rounds)
    compare(title, ("in the call", "in total"), results)
    if png_bytes:
        ours, peers, *_ = png_bytes.values()
        print(f"  sglog's PNGs are {ours / peers:.2f} times the size")


def scalar(rounds: int) -> None:
    losses = [random.random() for _ in range(20_000)]

    def log(writer: Writer) -> None:
        for step, loss in enumerate(losses):
            writer.add_scalar("work/loss", loss, step)

    _race("One scalar", LOCAL, log, len(losses), 1, rounds)


def scalars(rounds: int) -> None:
    rows = [{f"work/metric_{n}": random.random() for n in range(20)} for _ in range(2000)]

    def log(writer: Writer) -> None:
        for step, row in enumerate(rows):
            writer.add_scalars(row, step)

    _race("20 scalars in one add_scalars", LOCAL, log, len(rows), 20, rounds)


def _images(title: str, contenders: Mapping[str, Open], count: int, rounds: int) -> None:
    images = photographs(count)

    def log(writer: Writer) -> None:
        for step, image in enumerate(images):
            writer.add_image("work/photo", image, global_step=step)

    _race(title, contenders, log, count, 1, rounds)


def image(rounds: int) -> None:
    _images("3x512x512 float image", LOCAL, 20, rounds)


def histogram(rounds: int) -> None:
    tensors = [torch.randn(1_000_000) * (n + 1) for n in range(30)]

    def log(writer: Writer) -> None:
        for step, values in enumerate(tensors):
            writer.add_histogram("work/weights", values, bins=64, global_step=step)

    def log_by_default(writer: Writer) -> None:
        for step, values in enumerate(tensors):
            writer.add_histogram("work/weights", values, global_step=step)

    _race("Histogram of 1M floats, default bins", LOCAL, log_by_default, len(tensors), 1, rounds)
    _race("Histogram of 1M floats, 64 bins", LOCAL, log, len(tensors), 1, rounds)


def wandb_scalars(rounds: int) -> None:
    rows = [[(f"work/metric_{n}", random.random()) for n in range(5)] for _ in range(5000)]

    def log(writer: Writer) -> None:
        for step, row in enumerate(rows):
            for tag, value in row:
                writer.add_scalar(tag, value, step)

    _race("5 add_scalar calls a step, with W&B", MIRRORED, log, len(rows), 5, rounds)


def wandb_image(rounds: int) -> None:
    _images("That image, with W&B", MIRRORED, 40, rounds)
