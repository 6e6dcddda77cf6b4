"""`CheckpointFollower` and `latest_checkpoint`, with files in place of a trainer."""

import os
import pickle
import shutil
from pathlib import Path

import pytest
from adapter_pickles import pickled_names
from readers import RUN

import sglog
from sglog.integrations import CheckpointFollower, latest_checkpoint


def save(follower, name, **options):
    path = Path("saved", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(name)
    follower.add(path, "toy", **options)
    follower.catch_up()
    return path


def kept():
    return sorted(path.name for path in (RUN / "checkpoints").iterdir())


@pytest.mark.parametrize(("rotates", "expected"), [(True, ["2.pt"]), (False, ["1.pt", "2.pt"])])
def test_only_rotation_removes_a_checkpoint(logger, rotates, expected):
    follower = CheckpointFollower(logger)
    save(follower, "1.pt", rotates=rotates).unlink()
    save(follower, "2.pt", rotates=rotates)
    assert kept() == expected


@pytest.mark.parametrize("copy", [False, True, shutil.copy2])
def test_a_checkpoint_is_linked_unless_it_is_copied(logger, copy):
    (RUN / "checkpoints").mkdir(exist_ok=True)
    path = save(CheckpointFollower(logger, copy=copy), "1.pt")
    assert (RUN / "checkpoints/1.pt").read_text() == "1.pt"
    assert os.path.samefile(path, RUN / "checkpoints/1.pt") is (copy is False)


def test_a_folder_can_be_copied(logger):
    follower = CheckpointFollower(logger, copy=True)
    Path("step-1").mkdir()
    Path("step-1/weights").write_text("first")
    follower.add("step-1", "toy")
    follower.catch_up()
    Path("step-1/weights").write_text("torn")
    assert (RUN / "checkpoints/step-1/weights").read_text() == "first"


def test_a_new_machine_gets_the_latest_and_the_best():
    with sglog.TensorBoardLogger(storage_location="store") as logger:
        follower = CheckpointFollower(logger)
        best = save(follower, "1.pt", best="saved/1.pt")
        save(follower, "2.pt", best=best)
        save(follower, "weights.pt", best=best, resumable=False)
    shutil.rmtree("runs")
    shutil.rmtree("saved")
    with sglog.TensorBoardLogger(storage_location="store", resumed=True) as logger:
        assert Path(latest_checkpoint(logger)).read_text() == "2.pt"
        follower = CheckpointFollower(logger)
        follower.restore_best(best)
    assert (best.read_text(), follower.best) == ("1.pt", best.absolute())


def test_off_the_main_rank_it_does_nothing(monkeypatch):
    monkeypatch.setenv("RANK", "1")
    with sglog.TensorBoardLogger() as logger:
        follower = CheckpointFollower(logger)
        assert save(follower, "1.pt") not in follower
    assert not Path("runs").exists()


def test_a_pickle_names_nothing_private_and_goes_on_following(logger):
    follower = CheckpointFollower(logger)
    first = save(follower, "1.pt", rotates=True)
    assert pickled_names(follower) == ({"CheckpointFollower"}, set())

    copy = pickle.loads(pickle.dumps(follower))
    assert first in copy
    first.unlink()
    save(copy, "2.pt", rotates=True)
    assert kept() == ["2.pt"]
