"""`read_runs`: which folders are runs, and the table of them."""

import math
import pickle
import shutil
import time
from pathlib import Path

import pandas as pd
import pytest
from cli_runs import train
from torch.utils.tensorboard import SummaryWriter

import sglog
from sglog import read_runs


def events(folder, **values):
    with SummaryWriter(folder) as writer:
        for tag, value in (values or {"loss": 1}).items():
            writer.add_scalar(tag, value)


def last_values(root):
    return {run.name: run.last_values for run in read_runs(root)}


def test_a_folder_with_an_event_file_and_four_experiments_is_five_runs():
    events("logs", loss=9)
    names = ["1700000000.5", "baseline", "lr_0.1", "test"]  # named like the parts of a run
    for number, name in enumerate(names):
        events(f"logs/{name}", lr=0.5, loss=number)
    experiments = {name: {"loss": number, "lr": 0.5} for number, name in enumerate(names)}
    assert last_values("logs") == {"logs": {"loss": 9}, **experiments}
    assert sglog.read_run("logs").last_values["baseline/loss"] == 1  # as released


def test_what_a_writer_makes_for_itself_is_part_of_its_run():
    for folder in ("logs", "logs/group/inner"):
        with SummaryWriter(folder) as writer:
            writer.add_scalars("top/k", {"1": 1, "a/b": 2})
            writer.add_hparams({"lr": len(folder)}, {"final": 3})
    events("logs/valid")
    for part in ("train", "val"):  # as tensorboardX lays out add_scalars, and Keras a run
        events(f"logs/accuracy/{part}", accuracy=4)
        events(f"logs/group/keras/{part}")
    own = {"top/k/1": 1, "top/k/a/b": 2, "final": 3}
    assert last_values("logs") == {
        "logs": {**own, "valid/loss": 1, "accuracy/train": 4, "accuracy/val": 4},
        "group/inner": own,
        "group/keras": {"train/loss": 1, "val/loss": 1},
    }
    assert read_runs("logs").to_dataframe()["config/lr"].tolist() == [4, 16, pd.NA]


@pytest.mark.parametrize("writer", ["sglog", "torch"])
def test_a_runs_own_folders_are_no_runs(writer):
    train("a", 0.1, [0.5]) if writer == "sglog" else events("runs/a")
    alone = last_values("runs")
    for name in ("wandb/run-1/files", "previous/old", "checkpoints/1/runs", "media/x", "profile"):
        events(f"runs/a/{name}")
    train("a/inner", 0.1, [0.25])
    inner = {"a/inner": {"valid/accuracy": 0.25}, "a/profile": {"loss": 1}}
    assert last_values("runs") == alone | inner
    assert read_runs("runs", with_previous=True)[2].name == "a/previous/old"


def test_a_row_a_run():
    began = time.time()
    train("10", 0.1, [0.5, math.nan])
    with sglog.TensorBoardLogger(experiment_name="9") as logger:
        logger.add_config("hp", {"optimizer": {"lr": 1}})
        logger.add_summary({"test/accuracy": 0.75})
        logger.alert("slow")
    runs = read_runs(Path("runs"))
    assert repr(runs) == "<2 runs: '9', '10'>" and runs[-1].config["hp"]["seed"] == 1
    table = pickle.loads(pickle.dumps(runs)).to_dataframe()
    assert table.drop(columns=["started", "last_logged", "alerts", "location"]).equals(
        pd.DataFrame(
            {
                "name": ["9", "10"],
                "status": ["finished"] * 2,
                "config/optimizer/lr": [1, 0.1],
                "config/seed": pd.array([None, 1], "Int64"),
                "summary/test/accuracy": [0.75, None],
                "last/valid/accuracy": [math.nan] * 2,
                "step/epoch": pd.array([None, 1], "Int64"),
            }
        )
    )
    assert table["alerts"][0] == 1 and table["last_logged"][0] is pd.NaT
    started, logged = (table[name][1].timestamp() for name in ("started", "last_logged"))
    assert began - 0.001 <= started <= logged <= table["started"][0].timestamp() + 0.001
    assert runs[1:].to_dataframe()["name"].tolist() == ["10"]
    assert runs[:0].to_dataframe().shape == (0, 6)


def test_no_column_takes_anothers_name_or_changes_a_value():
    config = {"name": "x", "status": None, "a/b": 1, "a": {"b": 2}, "sizes": [1, 2], "on": True}
    config |= {"seed": 2**62 + 1, "huge": 2**70 + 1, "mixed": 2**53 + 1}
    with sglog.TensorBoardLogger(experiment_name="a") as logger:
        logger.add_config("hp", config)
        logger.add_scalars({"name": 3, "config/name": 4})
        logger.add_summary({"name": 5})
    with sglog.TensorBoardLogger(experiment_name="b") as logger:
        logger.add_config("hp", {"mixed": 0.5})
    table = read_runs("runs").to_dataframe()
    expected = {f"config/{key}": value for key, value in config.items() if key != "a"}
    expected |= {"name": "a", "status": "finished", "config/a/b (2)": 2, "summary/name": 5}
    expected |= {"last/name": 3, "last/config/name": 4}
    assert {name: table[name].tolist()[0] for name in expected} == expected


def test_a_bad_run_hides_no_other(warnings):
    for name in "abc":
        train(name, 0.1, [0.5])
    Path("runs/a/run.json").write_text('{"format_version": 99}')
    runs = read_runs("runs")
    shutil.rmtree("runs/b")
    assert runs.to_dataframe()[["name", "status"]].values.tolist() == [
        ["b", "unreadable"],
        ["c", "finished"],
    ]
    newer, gone = warnings()
    assert "runs/a has format version 99" in newer.replace("\\", "/") and "cannot read" in gone


def test_roots_without_runs():
    assert len(read_runs(".")) == 0
    with pytest.raises(FileNotFoundError, match="nowhere does not exist"):
        read_runs("nowhere")
