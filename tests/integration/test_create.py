"""Keys and configs that name a service."""

import signal
from pathlib import Path

import pytest
from omegaconf import OmegaConf
from readers import (
    RUN,
)
from small_runs import from_file

import sglog
from sglog.loggers import registry


@pytest.mark.parametrize(
    "spec",
    [
        "wandb",
        "wandb_sg_logger",
        ["tensorboard", "wandb"],
        {"logger": "WandB"},
        {"Logger ": "wandb "},
        {"sg_logger": "wandb_sg_logger", "sg_logger_params": {"entity": "lab", "project_name": ""}},
        OmegaConf.create(
            {"logger": ["wandb"], "project_name": "p", "wandb": {"tags": ["${logger[0]}"]}}
        ),
    ],
    ids=str,
)
def test_ways_to_ask_for_wandb(spec, wandb_server):
    with sglog.create_logger(spec) as logger:
        assert type(logger) is sglog.WandbLogger
    assert len(wandb_server.runs) == 1


def test_one_key_swaps_the_backend(wandb_server):
    config = {"project_name": "vision", "wandb": {"entity": "lab", "tags": ["baseline"]}}
    sglog.create_logger({"logger": "tensorboard", **config}).close()
    assert wandb_server.runs == []
    sglog.create_logger({"logger": "wandb", **config}).close()
    (sent,) = wandb_server.runs
    assert (sent.project, sent.entity, sent.attrs["tags"]) == ("vision", "lab", ["baseline"])


def test_s3_in_capitals_with_a_slash(bucket):
    from_file(f"storage_location: S3://{bucket.name}/")
    assert "experiment/run.json" in bucket.names()


@pytest.fixture
def built(monkeypatch):
    """The options of each backend that was made from the key `notes`."""
    built = []

    class Notes(sglog.Backend):
        name = "Lab notes"

        def __init__(self, first=0, second=0, third=0):
            built.append((first, second, third))

        def write(self, record):
            pass

    monkeypatch.setitem(registry._classes, "notes", Notes)
    return built


def test_a_further_backend_takes_options_from_every_level(built, wandb_server):
    config = {"logger": ["wandb", "notes"], "first": 1, "second": 1, "third": 1}
    sglog.create_logger({**config, "notes": {"second": 2, "third": 2}}, third=3).close()
    assert built == [(1, 2, 3)]


def test_a_backend_is_made_again_although_its_name_is_not_its_key(built):
    sglog.create_logger("notes").close()
    assert [backend.name for backend in registry.recorded_backends(RUN)] == ["Lab notes"]


@pytest.mark.parametrize("key", ["tensorboard", "wandb"])
def test_handle_signals_off_installs_no_handler(key):
    before = signal.getsignal(signal.SIGTERM)
    with sglog.create_logger({"logger": key, "handle_signals": False}):
        assert signal.getsignal(signal.SIGTERM) is before


def test_other_ranks_touch_nothing(monkeypatch, wandb_server, bucket, s3_proxy):
    monkeypatch.setenv("RANK", "1")
    with sglog.WandbLogger(storage_location=bucket.url, monitor_system=True) as logger:
        logger.add_scalar("x", 1)
        logger.log({"x": 1})
        logger.add_checkpoint("c", {})
        logger.add_file("absent")
        logger.upload()
        assert logger.download_remote_ckpt() is logger.run is None
        assert logger.local_dir() == str(Path("runs/experiment").absolute())
    assert (list(Path().iterdir()), wandb_server.operations, s3_proxy.received) == ([], [], 0)
