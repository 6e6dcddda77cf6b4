"""`sglog ls`, and how it finds runs."""

import math
from pathlib import Path

from cli_runs import cells, train
from processes import posix_only
from readers import strict_json
from torch.utils.tensorboard import SummaryWriter

import sglog


def test_ls(command, runs):
    assert cells(command("ls", "--metric", "valid/*").out) == [
        ["RUN", "STATUS", "STEP", "valid/accuracy", "optimizer/lr"],
        ["a", "finished", "epoch 1", "0.5", "0.1"],
        ["b", "finished", "epoch 2", "0.8", "0.2"],
        ["old", "unknown", "7", "0.25", "-"],
        ["sweep/3", "finished", "epoch 1", "nan", "0.3"],
    ]

    def order(*flags):
        return [row["name"] for row in strict_json(command("ls", "--json", *flags).out)]

    assert order("--sort=valid/accuracy") == ["old", "a", "b", "sweep/3"]
    assert order("--sort=valid/accuracy", "--reverse") == ["b", "a", "old", "sweep/3"]
    assert order("--sort=valid/accuracy", "--max=valid/*") == ["a", "b", "old", "sweep/3"]
    assert order("--sort=valid/accuracy", "--min=valid/*") == ["sweep/3", "old", "a", "b"]
    assert order("runs/b", "runs/sweep") == ["runs/b", "runs/sweep/3"]
    train("a", 0.5, [])
    assert len(order()) == 4
    assert order("--all")[1].startswith("a/previous/")


def test_runs_are_in_the_order_of_their_numbers(command):
    names = ["lr0.15", "lr0.2", "version_2", "version_10"]
    for name in names:
        train(name, 0.1, [0.5])
    assert [row["name"] for row in strict_json(command("ls", "--json").out)] == names
    (chart,) = strict_json(command("plot", "runs", "-o", "x.svg", "--json").out)["charts"]
    assert chart["runs"] == names


def test_ls_compares_configs_with_a_run_stored_without_its_logs(command):
    same = {"net": {"sizes": [{"é": 1, "a": 2.0}], "a/b": 1.0}, "none": None, "empty": {}}
    same |= {"seed": 2**70, "text": "[1]", "flag": True, "limit": math.inf}
    for name, has_logs in {"a": True, "b": False}.items():
        with sglog.TensorBoardLogger("p", name, "store", save_logs_remote=has_logs) as logger:
            logger.add_config("hp", {**same, "optimizer": {"betas": [0.9, has_logs]}})
            logger.add_config("data", {"seed": 1})
    assert [row[3:] for row in cells(command("ls", "store").out)] == [
        ["optimizer/betas"],
        ["[0.9, true]"],
        ["[0.9, false]"],
    ]


@posix_only
def test_ls_goes_on_past_a_bad_run_and_a_loop(command, runs):
    Path("runs/a/run.json").write_text('{"format_version": 99}')
    Path("runs/0").symlink_to("b")
    Path("runs/old/loop").symlink_to("..")
    printed = command("ls", "--json", expect=1)
    assert [row["name"] for row in strict_json(printed.out)] == ["b", "old", "sweep/3"]
    assert "format version 99" in printed.err


def test_another_tools_run_json_makes_no_run(command):
    train("a", 0.1, [0.5])
    with SummaryWriter("runs/sacred/events") as writer:
        writer.add_scalar("valid/accuracy", 0.25, 7)
    Path("runs/sacred/run.json").write_text('{"status": "COMPLETED"}')
    assert [row["name"] for row in strict_json(command("ls", "--json").out)] == [
        "a",
        "sacred/events",
    ]
    (chart,) = strict_json(command("plot", "runs", "-o", "x.png", "--json").out)["charts"]
    assert chart["runs"] == ["a", "sacred/events"]


def test_ls_tells_the_parts_of_a_run_from_runs(command):
    folders = ["keras/train", "keras/validation", "keras/images", "yolo/train", "yolo/train2"]
    for folder in [*folders, "tries/test", "tries/val"]:
        with SummaryWriter(f"runs/{folder}") as writer:
            writer.add_scalar("loss", 1)
    train("ours/train", 0.1, [0.5])
    train("ours/test", 0.1, [0.5])
    names = [row["name"] for row in strict_json(command("ls", "--json").out)]
    assert names == ["keras", "ours/test", "ours/train", "tries/test", "tries/val", *folders[3:]]
