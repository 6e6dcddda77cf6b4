"""`sglog ls`, and how it finds runs."""

import math
import os
import time
from datetime import datetime
from pathlib import Path

import pytest
from cli_runs import rows, train, without_times
from processes import posix_only
from readers import strict_json
from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer
from torch.utils.tensorboard import SummaryWriter

import sglog
from sglog.values import SYSTEM_AXIS


def test_ls(command, runs):
    assert without_times(command("ls", "--metric", "valid/*").out) == [
        ["RUN", "STATUS", "STEP", "ALERTS", "valid/accuracy", "optimizer/lr"],
        ["a", "finished", "epoch 1", "-", "0.5", "0.1"],
        ["b", "finished", "epoch 2", "-", "0.8", "0.2"],
        ["old", "unknown", "7", "-", "0.25", "-"],
        ["sweep/3", "finished", "epoch 1", "1 warning", "nan", "0.3"],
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
    assert [row[3:] for row in without_times(command("ls", "store").out)] == [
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


def test_ls_finds_the_runs_that_tensorboard_does_beside_a_stray_event_file(command):
    for folder in (".", "a", "b", "c_1", "test"):
        with SummaryWriter(f"logs/{folder}") as writer:
            writer.add_scalar("loss", 1)
    theirs = EventMultiplexer().AddRunsFromDirectory("logs").Runs()
    listed = strict_json(command("ls", "logs", "--json").out)
    assert sorted(os.path.relpath(row["location"], "logs") for row in listed) == sorted(theirs)
    assert [row["last"] for row in listed] == [{"loss": 1}] * 5


def test_ls_shows_times_alerts_and_what_it_hides(command, monkeypatch):
    began = time.time()
    for _ in range(3):
        train("a", 0.1, [0.5])
    with sglog.TensorBoardLogger(experiment_name="stalled") as logger:
        logger.add_scalar("valid/accuracy", 0.5)
        logger.add_text("long", "x" * 100_000, sglog.Step(SYSTEM_AXIS, 0))
        for level in ("error", "warning", "error"):
            logger.alert("no call", level=level)
    first, second = strict_json(command("ls", "--json").out)
    assert began - 0.001 <= first["started"] <= first["last_logged"] <= second["started"] + 0.001
    assert second["last_logged"] == sglog.read_run("runs/stalled").scalars("valid/accuracy").times
    assert [alert["level"] for alert in second["alerts"]] == ["error", "warning", "error"]

    monkeypatch.setattr(time, "time", lambda: first["last_logged"] + 3 * 3600)
    printed = command("ls").out
    assert [(row["LOGGED"], row["ALERTS"]) for row in rows(printed)] == [
        ("3 h ago", "-"),
        ("3 h ago", "2 errors +1"),
    ]
    assert rows(printed)[0]["STARTED"] == f"{datetime.fromtimestamp(first['started']):%F %H:%M}"
    assert printed.endswith("2 earlier runs are hidden under previous/; --all shows them.\n")
    assert "hidden" not in (everything := command("ls", "--all").out)
    assert len(rows(everything)) == 4


@pytest.mark.parametrize(
    ("wanted", "others"),
    [
        (
            "eval/accuracy eval/loss train/loss",
            "eval/runtime eval/samples_per_second train/epoch train/grad_norm train/learning_rate",
        ),
        ("metrics/mAP50 trainLoss val_acc", "amp/loss_scale epoch lr-Adam time/valid_loss_ms"),
        ("kl score valid/cider", "data_time epoch lr test_time"),
    ],
)
def test_ls_prefers_losses_and_accuracies_to_timings(command, wanted, others):
    with sglog.TensorBoardLogger() as logger:
        logger.add_scalars(dict.fromkeys(f"{others} {wanted}".split(), 1))
    assert without_times(command("ls").out)[0][3:] == wanted.split()


def test_ls_shows_and_sorts_by_summaries(command):
    for name, result in {"a": 2, "b": "n/a", "c": 1, "d": math.nan}.items():
        with sglog.TensorBoardLogger(experiment_name=name) as logger:
            logger.add_scalar("loss", -ord(name))
            logger.add_summary({"test/error": result, "loss": ord(name)})

    def column(title, *flags):
        return [row[title] for row in rows(command("ls", *flags).out)]

    assert column("summary test/error") == ["2", "n/a", "1", "nan"]
    assert column("RUN", "--sort=test/error") == list("cabd")
    assert column("RUN", "--sort=test/*", "--reverse") == list("acbd")
    assert column("RUN", "--sort=loss") == list("dcba")
    assert column("RUN", "--sort=loss", "--summary=loss") == list("abcd")


def test_a_result_or_a_setting_can_be_named_where_a_scalar_can(command):
    for name, (lr, net, result) in {
        "a": (3, "r50", 1),
        "b": (1, "r101", 3),
        "c": (2, "r9", 2),
    }.items():
        with sglog.TensorBoardLogger(experiment_name=name) as logger:
            logger.add_config("hp", {"lr": lr, "net": net})
            logger.add_scalar("valid/accuracy", 0.5)
            logger.add_summary({"test/accuracy": result})
    train("d", 0.1, [0.5])

    def order(*flags):
        return "".join(row["RUN"] for row in rows(command("ls", *flags).out))

    assert order("--max=test/accuracy", "--sort=test/accuracy") == "bcad"
    assert order("--min=test/*", "--sort=test/accuracy") == "acbd"
    assert rows(command("ls", "--metric=test/accuracy").out)[1]["summary test/accuracy"] == "3"
    assert (order("--sort=lr"), order("--sort=lr", "--reverse")) == ("bcad", "acbd")
    assert order("--sort=net") == "cabd"
    for words in (["plot", "runs", "-o", "x.png"], ["export", "runs"], ["show", "runs/a"]):
        assert "in the summary" in command(*words, "--tag=test/accuracy", expect=2).err
