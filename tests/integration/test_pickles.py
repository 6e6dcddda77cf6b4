"""What earlier versions pickled, as into a checkpoint. MLflow and each trainer test their own."""

import json
import pickle
import pkgutil
from pathlib import Path

import pytest
import torch
from readers import RUN, manifest, points, records, wandb_points
from released import V1, leave_run_of, load_pickle, restore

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


@pytest.mark.parametrize("role", ["main", "silent"])
@pytest.mark.parametrize("name", ["closed", "protocol2", "memory"])
def test_each_form_of_an_old_pickle_continues_its_run(pickled_run, name, role):
    with load_pickle(f"{name}_{role}") as logger:
        logger.add_scalar("earlier", 1)
    assert points("earlier") == [(0, 0.25), (1, 1)]


@pytest.mark.parametrize("role", ["main", "silent"])
def test_an_old_pickle_keeps_its_storage_and_retention(pickled_run, role):
    with load_pickle(f"options_{role}") as logger:
        for score in (1, 9, 2, 3):
            logger.add_scalar("score", score)
            logger.add_checkpoint(None, {})
    stored = sglog.read_run("store/experiment")
    assert sorted(stored.checkpoints) == ["ckpt_1.pth", "ckpt_3.pth"]
    assert stored.scalars("earlier").values.tolist() == [0.25]


@pytest.mark.parametrize("role", ["main", "silent"])
@pytest.mark.parametrize(("rank", "expected"), [("0", []), ("1", [(0, 1)])])
def test_an_old_pickle_keeps_its_main_rank(pickled_run, monkeypatch, role, rank, expected):
    monkeypatch.setenv("RANK", rank)
    with load_pickle(f"main_rank_1_{role}") as logger:
        logger.add_scalar("x", 1)
    assert points("x") == expected


@pytest.mark.parametrize("role", ["main", "silent"])
def test_an_old_pickle_of_a_subclass_keeps_its_state(pickled_run, role):
    with load_pickle(f"subclass_{role}") as logger:
        logger.add_scalar("x", 2)
    assert points("x") == [(0, 200)]


def test_an_old_pickle_keeps_a_further_backend(pickled_run, wandb_server):
    with load_pickle("further_wandb_silent") as logger:
        logger.add_scalar("x", 1)
    (sent,) = wandb_server.runs
    assert wandb_points(sent, "x") == [(0, 1)]


@pytest.mark.parametrize("role", ["main", "silent"])
def test_an_old_pickle_of_a_method_logs(pickled_run, role):
    add_scalar = load_pickle(f"method_{role}")
    with add_scalar.__self__:
        add_scalar("x", 1)
    assert points("x") == [(0, 1)]


@pytest.mark.parametrize("role", ["main", "silent"])
def test_an_old_pickle_of_a_callback_logs(pickled_run, role):
    callback = load_pickle(f"metrics_callback_{role}")
    with callback.logger:
        callback.on_loader_end("valid", {"loss": 0.5, "unwanted": 1}, 3)
    assert [(r["step"], r["value"]) for r in records(axis="epoch")] == [(3, 0.5)]


def test_old_pickles_of_classes_and_functions_are_todays():
    for name, value in load_pickle("core_names").items():
        assert value is pkgutil.resolve_name(name)
    with load_pickle("factory")() as logger:
        assert (type(logger), logger.project_name) == (sglog.TensorBoardLogger, "vision")


def test_old_pickles_of_values_are_whole():
    steps = [sglog.Step("tokens", 4096), sglog.EpochNumber(3), sglog.GlobalBatchStepNumber(70)]
    assert list(load_pickle("steps")) == steps
    record = load_pickle("record")
    assert (record.tag, record.step, record.value, record.position.offset) == ("loss", 3, 0.5, 99)
    first, second = load_pickle("errors")
    assert isinstance(first, sglog.LoggerError) and str(first) == "no key"
    assert isinstance(second, FileNotFoundError)
    assert load_pickle("watched_model")(torch.ones(2)).shape == (1,)


@pytest.mark.filterwarnings("ignore:numpy.core:DeprecationWarning")
def test_old_pickles_of_what_was_read_still_read():
    restore("unsent")
    losses = [1 / (epoch + 3) for epoch in range(5)]
    for name in ("run_read", "run_unread"):
        assert load_pickle(name).scalars("loss").values.tolist() == losses
    scalars, best, checkpoint = load_pickle("results")
    assert (scalars.values.tolist(), best.step, checkpoint.name) == (losses, 4, "ckpt_latest.pth")
    (picture,) = V1.glob("unsent/runs/experiment/media/*/1-*.png")
    assert load_pickle("media").read() == picture.read_bytes()
