from pathlib import Path

import accelerate
import numpy as np
import pytest
import torch
from accelerate import Accelerator
from adapter_pickles import pickled_names
from processes import wait_for
from readers import events, manifest, pixels, points, records, wandb_media
from released import load_pickle
from samples import execute, sample

import sglog
from sglog.integrations.accelerate import AccelerateTracker


@pytest.fixture
def accelerator(wandb_logger):
    accelerator = Accelerator(cpu=True, log_with=AccelerateTracker(wandb_logger))
    accelerator.init_trackers("unused", config={"lr": 0.1, "layers": [2, 1]})
    return accelerator


def test_a_training_loop(wandb_server, wandb_logger, accelerator, curve):
    model = torch.nn.Linear(2, 1)
    model, optimizer = accelerator.prepare(model, torch.optim.SGD(model.parameters(), 0.1))
    losses = []
    for step in range(4):
        loss = model(torch.ones(2)).square().sum()
        accelerator.backward(loss)
        optimizer.step()
        accelerator.log({"train": {"loss": loss}, "val": step or "N.A."}, step=step)
        losses.append((step, loss.item()))
    accelerator.end_training()
    accelerator.log({"after": 1})
    assert accelerator.get_tracker("sglog", unwrap=True) is wandb_logger
    wandb_logger.close()
    assert curve("train/loss") == losses
    assert curve("val") == [(1, 1), (2, 2), (3, 3)]
    assert curve("after") == [(4, 1)]
    assert wandb_server.runs[0].config["layers"] == [2, 1]


def test_images_and_tables(wandb_server, wandb_logger, accelerator):
    tracker = accelerator.get_tracker("sglog")
    tracker.log_images({"one": [torch.ones(3, 2, 4)], "batch": np.ones((2, 2, 4, 3))}, step=5)
    tracker.log_table("samples", columns=["text"], data=[["hello"]], step=5)
    wandb_logger.close()
    for tag in ("one", "batch_0", "batch_1"):
        (shown,), (mirrored,) = events().Images(tag), wandb_media(wandb_server.runs[0], tag)
        assert (shown.step, shown.encoded_image_string) == (5, mirrored)
        assert pixels(mirrored).shape == (2, 4, 3)
    assert [(r["tag"], r["step"]) for r in records(kind="table")] == [("samples", 5)]


def test_logging_uploads_now_and_then(monkeypatch):
    monkeypatch.setattr("sglog.integrations.accelerate._UPLOAD_SECONDS", 0)
    with sglog.TensorBoardLogger(storage_location="store") as logger:
        AccelerateTracker(logger).log({"loss": 1.0}, 3)
        assert wait_for(lambda: points("loss", "store/experiment")) == [(3, 1.0)]


def test_the_manuals_sample(logger):
    code = sample("integrations.md", "AccelerateTracker")
    execute(code, accelerate=accelerate, logger=logger, loss=torch.tensor(0.5), step=3)
    assert points("train/loss") == [(3, 0.5)]


def test_by_name_as_in_the_manual():
    code = sample("integrations.md", "closes the run")
    accelerator = execute(code, accelerate=accelerate, loss=0.5, step=3)["accelerator"]
    assert points("train/loss", "runs/bert") == [(3, 0.5)]
    assert manifest("runs/bert")["status"] == "finished"
    assert pickled_names(accelerator.get_tracker("sglog")) == ({"AccelerateTracker"}, set())


def test_by_name_with_a_config_file_and_a_resume(wandb_server, curve, monkeypatch):
    Path("logger.yaml").write_text("logger: wandb\nExperiment_Name: 1.10\nresumed: false\n")
    monkeypatch.setenv("SGLOG_CONFIG", "logger.yaml")
    for step in range(2):
        accelerator = Accelerator(cpu=True, log_with=["sglog"])
        accelerator.init_trackers("vision", init_kwargs={"sglog": {"resumed": True}})
        accelerator.log({"loss": 0.5}, step)
        accelerator.end_training()
    assert curve("loss", folder="runs/1.10") == [(0, 0.5), (1, 0.5)]
    assert wandb_server.runs[0].project == "vision"


@pytest.mark.parametrize("role", ["main", "silent"])
def test_an_old_pickle_goes_on_logging(pickled_run, role):
    accelerator = Accelerator(cpu=True, log_with=load_pickle(f"accelerate_{role}"))
    accelerator.init_trackers("unused")
    accelerator.log({"earlier": 1}, step=1)
    accelerator.end_training()
    accelerator.get_tracker("sglog", unwrap=True).close()
    assert points("earlier") == [(0, 0.25), (1, 1)]


def test_a_new_pickle_names_only_public_classes(logger):
    for tracker in (AccelerateTracker(logger), load_pickle("accelerate_main")):
        assert pickled_names(tracker) == ({"AccelerateTracker"}, set())
