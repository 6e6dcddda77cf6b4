"""A picture with boxes and a mask, against `wandb.log` of the same `wandb.Image`."""

from __future__ import annotations

import functools
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import wandb
from contenders import open_sglog_with_wandb
from rounds import Comparison, Figures, compare, in_turn, timed
from skimage import data

import sglog

SIDE, BOXES, STEPS = 640, 100, 20
NAMES = {number: f"class {number}" for number in range(80)}
Scene = tuple[torch.Tensor, dict[str, torch.Tensor], torch.Tensor]
Opened = tuple[Callable[[Scene], None], Callable[[], None]]  # how to log, and how to close


def _scene(number: int) -> Scene:
    """A photograph as uint8, a detector's output, and the class of the last box on each pixel."""
    photo = (data.retina(), data.hubble_deep_field())[number % 2][200 : 200 + SIDE, 10 * number :]
    generator = np.random.default_rng(number)
    starts = generator.uniform(0, SIDE - 40, (BOXES, 2))
    corners = np.hstack([starts, starts + generator.uniform(20, 160, (BOXES, 2))])
    labels, mask = generator.integers(0, len(NAMES), BOXES), np.zeros((SIDE, SIDE), np.int64)
    for (left, top, right, bottom), label in zip(corners.astype(int), labels, strict=True):
        mask[top:bottom, left:right] = label
    found = {"boxes": torch.tensor(corners).float(), "labels": torch.tensor(labels)}
    picture = torch.tensor(photo[:, :SIDE]).permute(2, 0, 1).contiguous()
    return picture, {**found, "scores": torch.rand(BOXES)}, torch.tensor(mask)


def _open_sglog(folder: Path) -> Opened:
    logger = open_sglog_with_wandb(folder)

    def log(scene: Scene) -> None:
        picture, found, mask = scene
        logger.log({"work": sglog.Image(picture, boxes=found, masks=mask, class_names=NAMES)})

    return log, logger.close


def _open_wandb(folder: Path) -> Opened:
    folder.mkdir(parents=True)
    run = wandb.init(dir=folder)

    def log(scene: Scene) -> None:
        picture, found, mask = scene
        box_data = [
            {
                "position": dict(zip(("minX", "minY", "maxX", "maxY"), corners, strict=True)),
                "domain": "pixel",
                "class_id": label,
                "scores": {"score": score},
            }
            for corners, label, score in zip(*(x.tolist() for x in found.values()), strict=True)
        ]
        boxes = {"boxes": {"box_data": box_data, "class_labels": NAMES}}
        masks = {"mask": {"mask_data": mask.numpy(), "class_labels": NAMES}}
        run.log({"work": wandb.Image(picture, boxes=boxes, masks=masks)})

    return log, run.finish


def wandb_layers(rounds: int) -> Comparison:
    """sglog's total also has the drawing for TensorBoard, and the run folder."""
    scenes = [_scene(number) for number in range(STEPS)]

    def measure(open_writer: Callable[[Path], Opened], folder: Path) -> Figures:
        def calls(pause: float, name: str) -> tuple[float, float]:
            log, close = open_writer(folder / name)
            each = [(time.sleep(pause), timed(functools.partial(log, s)))[1] for s in scenes]
            in_close = timed(close)
            files = list((folder / name).glob("wandb/offline-run-*/files/media/**/*.*"))
            if len(files) != 3 * STEPS:
                raise AssertionError(f"W&B has {len(files)} of {3 * STEPS} files in {folder}")
            return statistics.mean(each), in_close / STEPS

        (apart, _), (in_burst, in_close) = calls(0.1, "apart"), calls(0, "burst")
        return apart, in_burst, in_burst + in_close

    contenders = {"sglog": _open_sglog, "wandb.log": _open_wandb}
    results = in_turn({n: functools.partial(measure, c) for n, c in contenders.items()}, rounds)
    figures = ("calls 100 ms apart", "calls back to back", "those in total")
    return compare("640x640 with 100 boxes and a mask, with W&B", figures, results)
