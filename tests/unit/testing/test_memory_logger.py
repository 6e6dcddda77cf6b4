"""The logger for testing trainers."""

import copy
import gc
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from readers import pixels

import sglog
from sglog.testing import MemoryLogger


def test_what_is_logged_can_be_read_at_once_and_after_close():
    with MemoryLogger(training_params={"lr": 0.1, "api_key": "k"}) as logger:
        assert isinstance(logger, sglog.BaseLogger)
        logger.add_scalar("loss", torch.tensor(0.5, requires_grad=True))
        assert (logger.points("loss"), logger.status) == ([(0, 0.5)], "running")
        logger.log({"loss": 0.25, "note": "text"}, 4)
        logger.add_image("picture", np.ones((1, 2, 2)), global_step=sglog.EpochNumber(1))
        logger.add_checkpoint("best", {"step": 4}, blocking=False)
        assert torch.load(logger.records("checkpoint")[0].path) == {"step": 4}
    assert (logger.points("loss"), logger.status) == ([(0, 0.5), (4, 0.25)], "finished")
    assert logger.configs == {"training_params": {"lr": 0.1, "api_key": "***"}}
    assert [record.value for record in logger.records(tag="note")] == ["text"]
    (picture,) = logger.records("image", "picture")
    assert (picture.axis, pixels(picture.path.read_bytes()).min()) == ("epoch", 255)
    assert os.listdir() == []


def test_points_keep_the_repeated_step_that_a_read_run_drops():
    with MemoryLogger() as logger:
        for value, step in enumerate([0, 1, 1]):
            logger.add_scalar("loss", value, step)
    assert logger.points("loss") == [(0, 0), (1, 1), (1, 2)]
    assert sglog.read_run(logger.local_dir()).scalars("loss").values.tolist() == [0, 2]


def test_mistakes_raise_as_with_any_logger():
    with pytest.raises(TypeError, match="Did you mean 'resumed'"):
        MemoryLogger(resume=True)
    with pytest.raises(ValueError, match="add_scalar"), MemoryLogger() as logger:
        logger.add_scalar("train/loss", 1)
        logger.add_scalar("train/loss", torch.ones(2))
    assert logger.status == "failed"
    with pytest.raises(ValueError, match="Did you mean 'train/loss'"):
        logger.points("train_loss")


def test_the_folder_lasts_as_long_as_any_copy():
    with MemoryLogger() as logger, MemoryLogger() as other:
        twin, folder = copy.deepcopy(logger), Path(logger.local_dir())
        twin.add_scalar("loss", 1)
        pickle.loads(pickle.dumps(logger)).add_scalar("loss", 2)
    del logger
    gc.collect()
    assert (twin.points("loss"), other.records()) == ([(0, 1), (1, 2)], [])
    del twin
    gc.collect()
    assert not folder.exists()


def test_a_named_folder_stays_and_can_be_resumed():
    for value in (1, 2):
        with MemoryLogger(resumed=True, checkpoints_dir_path="run") as logger:
            logger.add_scalar("loss", value)
        gc.collect()
    assert logger.points("loss") == [(0, 1), (1, 2)]


def test_other_ranks_see_nothing(monkeypatch):
    monkeypatch.setenv("SGLOG_RANK", "1")
    logger = MemoryLogger()
    logger.add_scalar("loss", 1)
    assert (logger.records(), logger.status) == ([], None)
    assert not Path(logger.local_dir()).exists()
