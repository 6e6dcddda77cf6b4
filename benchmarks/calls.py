"""The cost of each kind of call: on the calling thread, and in total until all is on the disk."""

from __future__ import annotations

import functools
import random
import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import torch
from contenders import (
    DICT_ONLY,
    DirectMirror,
    Expman,
    MirrorByRow,
    Open,
    Peer,
    Trackio,
    Writer,
    in_tensorboard,
    open_sglog,
    open_sglog_with_wandb,
    open_tensorboardx,
    verify,
)
from PIL import Image, ImageSequence
from rounds import Comparison, Figures, compare, in_turn, timed
from skimage import data

import sglog

LOCAL = {"sglog": open_sglog, "SummaryWriter": Peer, "tensorboardX": open_tensorboardx}
FOR_SCALARS = {**LOCAL, "expman-rs": Expman, "Trackio": Trackio}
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
) -> Comparison:
    def measure(open_writer: Open, folder: Path) -> Figures:
        writer = open_writer(folder)
        in_call, in_close = timed(lambda: log(writer)), timed(writer.close)
        verify(folder, "work", steps * values, writer)
        return in_call / steps, (in_call + in_close) / steps

    results = in_turn({n: functools.partial(measure, c) for n, c in contenders.items()}, rounds)
    return compare(title, ("in the call", "in total"), results)


def _race_arrays(
    title: str,
    contenders: Mapping[str, Open],
    add: Callable[..., None],
    arrays: list[torch.Tensor],
    rounds: int,
) -> Comparison:
    """Back to back each snapshot needs fresh memory. Between training steps it does not."""
    png_bytes: dict[str, float] = {}

    def measure(name: str, folder: Path) -> Figures:
        def log(writer: Writer, step: int) -> float:
            return timed(lambda: add(writer, arrays[step], global_step=step))

        writer, steps = contenders[name](folder / "burst"), range(len(arrays))
        in_burst, in_close = sum(log(writer, step) for step in steps), timed(writer.close)
        verify(folder / "burst", "work", len(arrays))
        images = (value.image for value in in_tensorboard(folder / "burst", "work"))
        png_bytes[name] = statistics.mean(len(image.encoded_image_string) for image in images)

        writer = contenders[name](folder / "apart")
        apart = statistics.mean((time.sleep(0.05), log(writer, step))[1] for step in steps)
        writer.close()
        verify(folder / "apart", "work", len(arrays))
        return apart, in_burst / len(arrays), (in_burst + in_close) / len(arrays)

    results = in_turn({name: functools.partial(measure, name) for name in contenders}, rounds)
    ours, peers, *_ = png_bytes.values()
    remark = f"sglog's PNGs are {ours / peers:.2f} times the size" if peers else ""
    return compare(
        title, ("calls 50 ms apart", "calls back to back", "those in total"), results, remark
    )


def scalar(rounds: int, contenders: Mapping[str, Open] = FOR_SCALARS) -> Comparison:
    losses = [random.random() for _ in range(20_000)]

    def log(writer: Writer) -> None:
        if isinstance(writer, DICT_ONLY):
            for step, loss in enumerate(losses):
                writer.add_scalars({"work/loss": loss}, step)
        else:
            for step, loss in enumerate(losses):
                writer.add_scalar("work/loss", loss, step)

    return _race("One scalar", contenders, log, len(losses), 1, rounds)


def checks(rounds: int) -> Comparison:
    """What the optional checks add. That for NaN is always on, so `scalar` covers it."""
    steps = 50_000
    options = {"stall_timeout": 600, "best_metric": "work/loss"}

    def measure(options: dict[str, object], folder: Path) -> Figures:
        logger = sglog.TensorBoardLogger(checkpoints_dir_path=folder, **options)

        def log() -> None:
            for step in range(steps):  # each point is the best so far, which is the worst case
                logger.add_scalar("work/loss", -step, step)

        in_call, in_close = timed(log), timed(logger.close)
        assert sglog.read_run(folder).summary.get("best/step") == (steps - 1 if options else None)
        return in_call / steps, (in_call + in_close) / steps

    contenders = {"sglog": {}, "with stall_timeout and best_metric": options}
    results = in_turn({n: functools.partial(measure, o) for n, o in contenders.items()}, rounds)
    return compare("One scalar, with the checks", ("in the call", "in total"), results)


def tensor(rounds: int, contenders: Mapping[str, Open] = FOR_SCALARS) -> Comparison:
    """A loss as training has it: a tensor on the CPU that is part of a graph."""
    losses = (torch.rand(20_000, requires_grad=True) * 2).unbind()

    def log(writer: Writer) -> None:
        if isinstance(writer, DICT_ONLY):
            for step, loss in enumerate(losses):
                writer.add_scalars({"work/loss": loss.item()}, step)
        else:
            for step, loss in enumerate(losses):
                writer.add_scalar("work/loss", loss, step)

    return _race("One scalar, as a tensor", contenders, log, len(losses), 1, rounds)


def scalars(rounds: int, contenders: Mapping[str, Open] = FOR_SCALARS) -> Comparison:
    tags = [f"work/metric_{n}" for n in range(20)]
    rows = [{tag: random.random() for tag in tags} for _ in range(2000)]

    def log(writer: Writer) -> None:
        for step, row in enumerate(rows):
            writer.add_scalars(row, step)

    return _race("20 scalars a call", contenders, log, len(rows), len(tags), rounds)


def _add_image(writer: Writer, image: torch.Tensor, global_step: int) -> None:
    writer.add_image("work/photo", image, global_step=global_step)


def image(rounds: int, contenders: Mapping[str, Open] = LOCAL) -> Comparison:
    return _race_arrays("A 3x512x512 float image", contenders, _add_image, photographs(20), rounds)


def histogram(rounds: int, contenders: Mapping[str, Open] = LOCAL) -> list[Comparison]:
    """The peers' default is TensorFlow's 1,549 bins, and sglog's is 64."""
    tensors = [torch.randn(1_000_000) * (n + 1) for n in range(20)]

    def add(writer: Writer, values: torch.Tensor, **options: int) -> None:
        writer.add_histogram("work/weights", values, **options)

    in_64_bins = functools.partial(add, bins=64)
    return [
        _race_arrays("A histogram of 1M floats, default bins", contenders, add, tensors, rounds),
        _race_arrays("A histogram of 1M floats, 64 bins", contenders, in_64_bins, tensors, rounds),
    ]


def video(rounds: int) -> Comparison:
    """A pan across each of four photographs. Pillow's time depends much on the picture."""
    scenes = [(photo * 255).round().byte() for photo in photographs(4)]
    clip = torch.stack([s[:, 64:320, 4 * n : 4 * n + 256] for s in scenes for n in range(25)])
    frames = clip.permute(0, 2, 3, 1).numpy()
    qualities: dict[str, str] = {}

    def judge(name: str, path: Path) -> None:
        with Image.open(path) as gif:
            decoded = np.stack([frame.convert("RGB") for frame in ImageSequence.Iterator(gif)])
        decibels = 10 * np.log10(255**2 / np.mean((decoded.astype(float) - frames) ** 2))
        qualities[name] = f"{name}: {decibels:.1f} dB in {path.stat().st_size / 1e6:.1f} MB"

    def ours(folder: Path) -> Figures:
        logger = open_sglog(folder)
        in_call, in_close = timed(lambda: logger.add_video("clip", clip)), timed(logger.close)
        judge("sglog", next(folder.glob("media/*/*.gif")))
        return in_call, in_call + in_close

    def pillow(folder: Path) -> Figures:
        first, *rest = map(Image.fromarray, frames)
        seconds = timed(lambda: first.save(folder / "clip.gif", save_all=True, append_images=rest))
        judge("Pillow", folder / "clip.gif")
        return seconds, seconds

    results = in_turn({"sglog": ours, "Pillow's default GIF": pillow}, rounds)
    remark = "; ".join(qualities.values())
    return compare("100 frames of 256x256", ("in the call", "in total"), results, remark)


def wandb_scalars(rounds: int) -> None:
    rows = [[(f"work/metric_{n}", random.random()) for n in range(5)] for _ in range(5000)]

    def log(writer: Writer) -> None:
        for step, row in enumerate(rows):
            for tag, value in row:
                writer.add_scalar(tag, value, step)

    contenders = {**MIRRORED, "the same, one wandb.log a step": MirrorByRow}
    _race("5 add_scalar calls a step, with W&B", contenders, log, len(rows), 5, rounds)


def wandb_image(rounds: int) -> None:
    _race_arrays("That image, with W&B", MIRRORED, _add_image, photographs(20), rounds)
