"""What a new launch does with an earlier run in its folder."""

import pytest
import torch
from readers import RUN, event_points, points
from small_runs import launch

import sglog


def test_an_earlier_run_is_set_aside_and_its_checkpoints_stay_readable(warnings):
    with sglog.TensorBoardLogger() as logger:
        logger.add_scalar("x", 1)
        logger.add_checkpoint("c", "earlier")
    (RUN / "notes.txt").write_text("the user's")
    with sglog.TensorBoardLogger() as logger:
        logger.add_scalar("x", 2)
        assert torch.load(RUN / "c.pth") == "earlier"
        logger.add_checkpoint("c", "new")
    (earlier,) = (RUN / "previous").iterdir()
    assert points("x", earlier) == event_points("x", earlier) == [(0, 1)]
    assert points("x") == event_points("x") == [(0, 2)]
    assert (torch.load(earlier / "c.pth"), torch.load(RUN / "c.pth")) == ("earlier", "new")
    assert (RUN / "notes.txt").exists()
    assert [str(earlier) in warning for warning in warnings()] == [True]


def test_a_resume_never_goes_on_from_an_earlier_runs_checkpoint():
    with sglog.TensorBoardLogger() as logger:
        logger.add_checkpoint("ckpt_latest", "earlier")
    launch(1)
    with sglog.TensorBoardLogger(resumed=True) as logger, pytest.raises(FileNotFoundError):
        logger.download_remote_ckpt()


def test_without_a_terminal_there_is_no_prompt():
    launch(1)
    launch(2, tb_files_user_prompt=True)
    assert len(list(RUN.glob("previous/*/events*"))) == 1


def test_the_users_own_config_json_and_media_are_kept(warnings):
    (RUN / "media").mkdir(parents=True)
    (RUN / "media/cat.jpg").touch()
    launch(1)
    launch(2)
    (RUN / "config.json").write_text('{"model_type": "bert"}')
    launch(3, resumed=True, training_params={"lr": 1})
    assert (RUN / "media/cat.jpg").exists()
    (kept,) = RUN.glob("files/*/config.json")
    assert "bert" in kept.read_text()
    assert str(kept.parent) in warnings()[-1]
