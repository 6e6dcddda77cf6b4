"""The manual, followed as written. The trainers' and MLflow's samples run with their tests."""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import torch.distributed.checkpoint as dcp
import wandb
from PIL import Image
from processes import python, run
from readers import RUN, event_points, manifest, points, records, wandb_points
from samples import execute, sample

import sglog

RESNET = Path("runs/resnet18")


def test_the_front_page(command):
    execute(sample("README.md", "create_logger"))
    assert event_points("loss", "runs/first")[:2] == [(0, 1.0), (1, 0.5)]
    assert "loss" in command("show", "runs/first").out


def test_a_config_file(wandb_server):
    Path("logger.yaml").write_text(sample("configuration.md", "logger: wandb"))
    execute(sample("configuration.md", "load_config"), sglog=sglog)["logger"].close()
    (sent,) = wandb_server.runs
    assert (sent.entity, sent.project, sent.attrs["tags"]) == ("lab", "vision", ["baseline"])


def test_the_users_own_wandb_calls(wandb_server):
    execute(sample("wandb.md", "define_metric"), sglog=sglog, wandb=wandb)
    (sent,) = wandb_server.runs
    assert wandb_points(sent, "own", "step") == [(0, 0), (1, 1), (2, 2)]
    assert sent.summary["valid/accuracy"] == {"max": 0.5}


def test_a_hand_written_loop_with_watch(logger):
    model = torch.nn.Linear(2, 1)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)

    def train_on(batch):
        (loss := model(batch).sum()).backward()
        optimizer.step()
        return loss

    given = {"sglog": sglog, "logger": logger, "model": model, "train_on": train_on}
    loop = {"epochs": 2, "loader": torch.ones(3, 2), "step": 0, "lr": 0.1}
    execute(
        sample("integrations.md", "MetricsCallback"), validate=lambda: {"top1": 1}, **given, **loop
    )
    assert (len(points("loss/train_batch")), len(points("top1/valid_epoch"))) == (6, 2)

    execute(sample("watching.md", "logger.watch"), **given)
    train_on(torch.ones(2))
    execute(sample("distributed.md", "logger.watch"), **given)
    train_on(torch.ones(2))
    logger.flush()
    assert len(records(tag="parameters/weight")) == 2


@pytest.mark.filterwarnings("ignore:(torch.distributed is|Detected an)")
def test_the_distributed_samples_in_a_group_of_one(tmp_path):
    dist, state = torch.distributed, {"weight": torch.ones(3)}
    dist.init_process_group("gloo", f"file://{tmp_path}/group", world_size=1, rank=0)
    given = {"sglog": sglog, "os": os, "dcp": dcp, "dist": dist, "step": 4}
    try:
        with sglog.TensorBoardLogger(storage_location="mount") as logger:
            code = sample("distributed.md", "reduce_metrics")
            execute(code, logger=logger, loss=0.5, accuracy=1, batch=[0], **given)
            code = sample("sharded-checkpoints.md", "dcp.save")
            given["folder"] = execute(code, logger=logger, state=state, **given)["folder"]
        shutil.rmtree("runs")
        with sglog.TensorBoardLogger(storage_location="mount", resumed=True) as logger:
            state["weight"].zero_()
            execute(
                sample("sharded-checkpoints.md", "logger.download_remote_ckpt(f"),
                logger=logger,
                state=state,
                **given,
            )
    finally:
        dist.destroy_process_group()
    assert (points("loss", RUN), state["weight"].tolist()) == ([(4, 0.5)], [1, 1, 1])


@pytest.fixture
def resnet():
    with sglog.TensorBoardLogger(experiment_name="resnet18") as logger:
        logger.add_config("hyper_params", {"lr": 0.1})
        for epoch, accuracy in enumerate([0.5, 0.75, 0.625]):
            scalars = {"train/loss": 1 / (epoch + 3), "valid/accuracy": accuracy}
            logger.add_scalars(scalars, sglog.EpochNumber(epoch))
        logger.add_image("samples", np.zeros((3, 4, 6)))
        logger.add_checkpoint("best", {})


def test_reading_a_run(resnet):
    code = sample("reading.md", "read_run(") + sample("reading.md", "to_dataframe")
    made = execute(code + sample("reading.md", "run.download") + sample("reading.md", "read_runs"))
    assert [run.name for run in made["runs"]] == ["resnet18"]
    assert (made["best"].step, made["wide"].shape, made["image"].size) == (1, (3, 2), (6, 4))
    assert made["path"].read_bytes() == (RESNET / "best.pth").read_bytes()

    table = execute(sample("run-folder.md", "read_json"), Path=Path, pd=pd)["table"]
    assert table[table.tag == "train/loss"].value.tolist() == [1 / 3, 1 / 4, 1 / 5]


@pytest.mark.skipif(not shutil.which("jq"), reason="needs jq")
def test_reading_with_jq(resnet):
    printed = subprocess.check_output(sample("run-folder.md", "jq "), shell=True)
    assert list(map(json.loads, printed.splitlines())) == [[0, 1 / 3], [1, 1 / 4], [2, 1 / 5]]


def test_a_subclass_and_a_backend():
    run(sample("backends.md", "PercentLogger"))
    assert points("accuracy") == [(0, 93), (1, 95)]
    assert run(sample("backends.md", "PrintBackend")).stdout == "loss 0 0.5\n"


def test_an_integration_of_ones_own(warnings):
    code = sample("writing-an-integration.md", "class ToyTrainer") + sample(
        "writing-an-integration.md", "class ToyAdapter"
    )
    execute(code)
    store = Path("stored/toy/checkpoints")
    assert [path.name for path in store.iterdir()] == ["epoch-2.txt"]

    shutil.rmtree("runs")
    shutil.rmtree("saved")
    execute(code.replace("epochs=3", "epochs=5"))
    assert points("loss", "runs/toy") == [(epoch, 1 / (epoch + 1)) for epoch in range(5)]
    assert (store / "epoch-4.txt").read_text() == "4"
    assert len(warnings()) == 2 and all("'callback'" in text for text in warnings())

    execute(code.replace("epochs=3", "epochs=6").replace("1 / (epoch + 1)", "1 / 0"))
    assert manifest("runs/toy")["status"] == "failed"


def test_the_testing_tools():
    Path("test_mine.py").write_text(sample("backends.md", "DictBackend"))
    assert " passed" in python("-m", "pytest", "test_mine.py").stdout
    assert execute(sample("backends.md", "MemoryLogger()"))["logger"].status == "finished"


def test_the_commands(resnet):
    printed = {}
    for line in sample("cli.md", "sglog show").splitlines():
        words = shlex.split(line.split(" > ")[0], comments=True)
        printed[words[1]] = python("-m", *words).stdout
    assert "resnet18" in printed["ls"] and "best.pth" in printed["show"]
    assert len(printed["export"].splitlines()) == 7 and "arrived" in printed["sync"]
    assert "finished" in printed["tail"]
    assert Image.open("valid.png").width > 300


def test_boxes_masks_and_media_cells(logger):
    images, masks = torch.rand(2, 3, 8, 8), torch.randint(3, (2, 8, 8))
    target = {"boxes": torch.tensor([[1.0, 2, 5, 6]]), "labels": torch.tensor([2])}
    given = {"image": images[0], "images": images, "masks": masks, "names": ["a", "b"], "epoch": 3}
    given |= {"xyxy": [[0, 1, 4, 9]], "labels": [1], "scores": [0.5], "target": target}
    given |= {"logits": torch.randn(3, 8, 8), "class_ids": masks[0], "samples": np.zeros(9)}
    given |= {"sglog": sglog, "logger": logger}
    execute(sample("vision.md", "class_names=["), **given)
    execute(sample("vision.md", "add_images"), **given)
    execute(sample("vision.md", "add_table"), **given)
    logger.close()
    read = execute(sample("vision.md", "read_run"), **given)
    assert read["found"]["boxes"].tolist() == given["xyxy"]
    assert read["truth"].tolist() == masks[0].tolist()
    assert read["again"].masks["prediction"].tolist() == given["logits"].argmax(0).tolist()
    assert [record["step"] for record in records()] == [3] * 5
