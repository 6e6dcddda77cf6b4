"""Loggers that earlier versions pickled, as into a checkpoint. MLflow's run with its tests."""

import json
import pickle
from pathlib import Path

import pytest
from pickled import leave_run_of, load_pickle
from readers import RUN, manifest, points, wandb_points

import sglog

KEYS = {
    "tensorboard": sglog.TensorBoardLogger,
    "wandb": sglog.WandbLogger,
    "mlflow": sglog.MLflowLogger,
}


@pytest.mark.parametrize("role", ["main", "silent"])
@pytest.mark.parametrize("key", KEYS)
def test_an_old_pickle_is_silent_off_the_main_rank(monkeypatch, key, role):
    monkeypatch.setenv("RANK", "1")
    loaded = load_pickle(f"{key}_{role}")
    for logger in (loaded, pickle.loads(pickle.dumps(loaded))):
        with logger:
            logger.add_scalar("x", 1)
        assert (type(logger), logger.project_name) == (KEYS[key], "vision")
        assert logger.local_dir() == str(RUN.absolute())
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize("role", ["main", "silent"])
def test_an_old_pickle_continues_its_run_with_its_options(role):
    leave_run_of("tensorboard_main", sglog.TensorBoardLogger)
    with load_pickle(f"tensorboard_{role}") as logger:
        logger.add_scalar("x", 1)
        for _ in range(3):
            logger.add_checkpoint(None, {})
    assert (points("x"), manifest()["status"]) == ([(0, 0), (1, 1)], "finished")
    assert sorted(path.name for path in RUN.rglob("*.pth")) == ["ckpt_1.pth", "ckpt_2.pth"]


def test_an_old_pickle_continues_its_wandb_run(wandb_server):
    leave_run_of("wandb_main", sglog.WandbLogger)
    with load_pickle("wandb_main") as logger:
        logger.add_scalar("x", 1)
    (sent,) = wandb_server.runs
    assert wandb_points(sent, "x") == [(0, 0), (1, 1)]


def test_an_old_pickle_of_a_silent_rank_starts_its_wandb_run_on_the_main_rank(wandb_server):
    with load_pickle("wandb_silent") as logger:
        logger.add_scalar("x", 1)
        assert (logger.run.project, logger.run.tags) == ("vision", ("old",))
    (sent,) = wandb_server.runs
    assert (wandb_points(sent, "x"), sent.config) == ([(0, 1)], {"lr": 0.1})
    assert json.loads((RUN / "config.json").read_text()) == {"training_params": {"lr": 0.1}}
