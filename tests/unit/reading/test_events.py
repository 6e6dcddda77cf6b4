"""`read_run` on plain TensorBoard folders."""

import math
from pathlib import Path

import numpy as np
import pytest
from readers import event_points, read_points
from small_runs import WHITE
from tensorboard.compat.proto.summary_pb2 import Summary
from torch.utils.tensorboard import SummaryWriter

from sglog import read_run


def test_a_plain_tensorboard_folder(warnings):
    with SummaryWriter("old", filename_suffix=".a") as writer:
        for step in range(5):
            writer.add_scalar("loss", step / 3, step, walltime=100 + step)
            writer.add_scalar("tensor", step, step, new_style=True)
            writer.add_scalar("double", step / 3, step, new_style=True, double_precision=True)
            writer.add_scalars("top/k", {"1": step, "5": -step}, step)
        writer.add_image("image", WHITE)
        writer.add_text("text", "no scalar")
        writer.add_hparams({"lr": 0.5, "batch": 32, "act": "relu"}, {"final": 1})
    with SummaryWriter("old/valid") as writer:
        writer.add_scalar("loss", math.inf, 0)
    Path("old/run.json").write_text('{"written by": "another tool"}')
    read = read_run("old")
    assert read.status == "unknown"
    names = ["double", "final", "loss", "tensor", "top/k/1", "top/k/5", "valid/loss"]
    assert list(read.tags) == names
    assert repr(read.config) == "{'hparams': {'act': 'relu', 'batch': 32, 'lr': 0.5}}"
    assert read_points(read, "loss") == event_points("loss", "old")
    assert read.scalars("loss").times.tolist() == [100, 101, 102, 103, 104]
    assert (
        read_points(read, "tensor")
        == read_points(read, "top/k/1")
        == [(step, step) for step in range(5)]
    )
    assert read_points(read, "double") == [(step, step / 3) for step in range(5)]
    assert read_points(read, "valid/loss") == [(0, math.inf)]

    with SummaryWriter("old", filename_suffix=".b") as writer:
        writer.add_scalar("tensor", 9, 2, new_style=True)
    # Within one second, torch's file number 10 would sort before its number 9.
    next(Path("old").glob("*.b")).rename("old/events.out.tfevents.9999999999")
    assert read_points(read_run("old"), "tensor") == [(0, 0), (1, 1), (2, 9)]
    assert not warnings()


def test_a_keras_folder_is_one_run():
    for part, value in {"train": 0.5, "validation": 0.75}.items():
        tensor = {"dtype": "DT_FLOAT", "tensor_content": np.float32(value).tobytes()}
        metadata = {"plugin_data": {"plugin_name": "scalars"}}
        summary = Summary(value=[{"tag": "epoch_loss", "tensor": tensor, "metadata": metadata}])
        with SummaryWriter(f"fit/{part}") as writer:
            writer.file_writer.add_summary(summary, 3)
    read = read_run("fit")
    assert read.last_values == {"train/epoch_loss": 0.5, "validation/epoch_loss": 0.75}
    assert read_points(read_run("fit/train"), "epoch_loss") == [(3, 0.5)]


def test_torchs_own_subfolders_in_a_part_of_a_run():
    with SummaryWriter("fit/train") as writer:
        writer.add_scalars("top/k", {"1": 1, "5": 5})
        writer.add_hparams({"lr": 0.5}, {"final": 2})
    assert read_run("fit").last_values == {"train/final": 2, "train/top/k/1": 1, "train/top/k/5": 5}


@pytest.mark.parametrize("part", ["length", "payload", "torn end"])
def test_a_damaged_event_file(part, warnings):
    with SummaryWriter("old") as writer:
        for step in range(1, 6):
            writer.add_scalar("x", step, step)
    (path,) = Path("old").iterdir()
    data = bytearray(path.read_bytes())
    offset = 0
    for _ in range(3):  # the file's version, and two points
        offset += int.from_bytes(data[offset : offset + 8], "little") + 16
    if part == "torn end":
        del data[-3:]
    else:
        data[offset + (6 if part == "length" else 20)] ^= 1
    path.write_bytes(data)
    assert read_run("old").steps("x") == ([1, 2, 3, 4] if part == "torn end" else [1, 2, 4, 5])
    located = f"sglog: {path.absolute()}: skipped a damaged record at byte {offset}"
    assert warnings() == ([] if part == "torn end" else [located])
