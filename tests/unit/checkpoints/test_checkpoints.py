import argparse
import math
import os
import threading
from pathlib import Path

import pytest
import torch
from omegaconf import OmegaConf
from processes import start, wait_for
from readers import RUN, points, records

import sglog


def saved():
    return sorted(path.stem for path in RUN.glob("*.pth"))


def load(name):
    return torch.load(RUN / f"{name}.pth", weights_only=True)


class Gate:
    """Holds up the save that pickles it."""

    opened = threading.Event()

    def __deepcopy__(self, memo):
        return self

    def __reduce__(self):
        assert Gate.opened.wait(60)
        return set, ()


@pytest.fixture
def gate():
    Gate.opened.clear()
    yield Gate()
    Gate.opened.set()


def test_names(logger):
    for tag, step in [("a", 1), ("b.pth", 1), (None, 7), (None, None), ("../up", 1), ("x/y", 1)]:
        logger.add_checkpoint(tag, {"tag": tag}, step)
    assert saved() == ["%2E.%2Fup", "a", "b", "ckpt_7", "ckpt_8", "x%2Fy"]
    assert torch.load(logger.download_remote_ckpt("x/y")) == {"tag": "x/y"}


def test_a_checkpoint_is_on_disk_with_the_records_before_it(logger):
    logger.add_scalar("x", 1)
    logger.add_checkpoint("c", {"config": OmegaConf.create({"a": [1], "b": "${a}"})})
    assert load("c") == {"config": {"a": [1], "b": [1]}}
    assert points("x") == [(0, 1)]


def test_a_failed_save_raises_and_leaves_the_previous_file(logger):
    logger.add_checkpoint("c", {"n": 1})
    with pytest.raises(TypeError, match="pickle"):
        logger.add_checkpoint("c", {"n": 2, "lock": threading.Lock()})
    assert load("c") == {"n": 1}
    assert list(RUN.glob(".sglog-tmp*")) == []


def test_a_kill_during_a_save_leaves_the_previous_file():
    with start("""
        class Slow:
            def __reduce__(self):
                print("ready")
                input()
        logger = sglog.TensorBoardLogger()
        logger.add_checkpoint("c", {"n": 1})
        logger.add_checkpoint("c", {"n": 2, "slow": Slow()})
    """) as process:
        process.kill()
    assert len(list(RUN.glob(".sglog-tmp*"))) == 1
    sglog.TensorBoardLogger(resumed=True).close()
    assert (load("c"), list(RUN.glob(".sglog-tmp*"))) == ({"n": 1}, [])


DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif("not torch.cuda.is_available()"))]


@pytest.mark.parametrize("device", DEVICES)
def test_a_background_save_holds_a_snapshot_with_its_sharing(logger, gate, device):
    weight = torch.arange(6, dtype=torch.bfloat16, device=device)
    state = {"weight": weight, "tied": weight.detach(), "view": weight[2::2], "steps": [1]}
    logger.add_checkpoint("c", {"gate": gate, **state}, blocking=False)
    assert saved() == []
    weight += 100
    state["steps"].append(2)
    gate.opened.set()
    logger.flush()
    loaded = torch.load(RUN / "c.pth", weights_only=False)
    assert (loaded["weight"].tolist(), loaded["view"].tolist()) == ([0, 1, 2, 3, 4, 5], [2, 4])
    assert (loaded["steps"], loaded["weight"].dtype) == ([1], torch.bfloat16)
    assert (
        len({loaded[key].untyped_storage().data_ptr() for key in ("weight", "tied", "view")}) == 1
    )


def test_snapshots_reuse_their_buffers():
    from sglog.checkpoints.snapshot import Snapshots

    snapshots, model = Snapshots(), torch.nn.BatchNorm1d(3)
    first, second = (snapshots.take(model.state_dict()) for _ in range(2))
    assert first["weight"].data_ptr() == second["weight"].data_ptr() != model.weight.data_ptr()
    assert second._metadata == model.state_dict()._metadata


def test_background_saves_in_a_row_each_keep_their_own_values(logger):
    weight = torch.zeros(2**18)
    for step in range(5):
        logger.add_checkpoint(None, weight.fill_(step), blocking=False)
    logger.close()
    assert [load(f"ckpt_{step}").unique().item() for step in range(5)] == list(range(5))


def test_a_background_failure_surfaces_at_the_next_save_or_at_close(logger):
    logger.add_checkpoint("bad", {"f": lambda: 0}, blocking=False)
    with pytest.raises(sglog.LoggerError, match=r"bad\.pth"):
        logger.add_checkpoint("good", {})
    logger.add_checkpoint("worse", {"f": lambda: 0}, blocking=False)
    with pytest.raises(sglog.LoggerError, match=r"worse\.pth"):
        logger.close()
    assert saved() == ["good"]


@pytest.mark.parametrize("blocking", [True, False])
@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({}, [0, 1, 2, 3, 4]),
        ({"keep_last": 2}, [3, 4]),
        ({"keep_best": 2, "best_metric": "m"}, [2, 4]),
        ({"keep_last": 1, "keep_best": 1, "best_metric": "m", "best_mode": "max"}, [1, 4]),
        ({"keep_best": 1, "best_metric": "misspelt"}, [0, 1, 2, 3, 4]),
    ],
)
def test_retention_across_a_resume(options, kept, blocking):
    RUN.mkdir(parents=True)
    torch.save({}, RUN / "ckpt_99.pth")  # not this run's
    for scores in ([math.nan, 9, 1], [math.nan, 2]):
        with sglog.TensorBoardLogger(resumed=True, **options) as logger:
            logger.add_checkpoint("ckpt_latest", {})
            for score in scores:
                logger.add_scalar("m", score)
                logger.add_checkpoint(None, {}, blocking=blocking)
                logger.add_scalar("m", -100)  # too late to count
    assert saved() == [*(f"ckpt_{step}" for step in kept), "ckpt_99", "ckpt_latest"]


def test_add_file(logger):
    for folder in ("a", "b"):
        Path(folder).mkdir()
        Path(folder, "notes.txt").write_text(folder)
    Path("a/run.json").write_text("mine")
    (RUN / "inside.txt").write_text("inside")
    for name in ("a/notes.txt", Path("b/notes.txt"), "a/run.json", "inside.txt"):
        logger.add_file(name)
    Path("a/notes.txt").write_text("changed")
    logger.add_file("a/notes.txt")
    wait_for(lambda: len(records()) == 5)
    assert {r["path"]: (RUN / r["path"]).read_text() for r in records()} == {
        "notes.txt": "changed",
        "files/notes.txt": "b",
        "files/run.json": "mine",
        "inside.txt": "inside",
    }
    with pytest.raises(ValueError, match="holds the run folder"):
        logger.add_file(os.getcwd())


def test_add_file_never_replaces_a_checkpoint_or_serves_a_stale_copy(monkeypatch, tmp_path):
    for launch in "ab":
        (tmp_path / launch).mkdir()
        monkeypatch.chdir(tmp_path / launch)
        Path("notes.txt").write_text(launch)
        torch.save("pretrained", tmp_path / "best.pth")
        with sglog.TensorBoardLogger(checkpoints_dir_path=tmp_path / RUN, resumed=True) as logger:
            logger.add_file(tmp_path / "best.pth")
            logger.add_file("notes.txt")
            if launch == "a":
                logger.add_checkpoint("best", "trained")
    monkeypatch.chdir(tmp_path)
    assert load("best") == "trained"
    assert sorted(path.read_text() for path in RUN.rglob("notes.txt")) == ["a", "b"]


def test_retention_spares_other_metrics_and_forgets_vanished_files():
    for metric, score in [("old", 1), ("new", 1), ("new", 2)]:
        with sglog.TensorBoardLogger(resumed=True, keep_best=1, best_metric=metric) as logger:
            (RUN / "ckpt_1.pth").unlink(missing_ok=True)
            logger.add_scalar(metric, score)
            logger.add_checkpoint(None, {})
    assert saved() == ["ckpt_0", "ckpt_2"]


def test_a_state_that_cannot_be_copied_is_saved_at_once(logger):
    loss = torch.ones(1, requires_grad=True) * 2
    logger.add_checkpoint("c", argparse.Namespace(loss=loss), blocking=False)
    assert torch.load(RUN / "c.pth", weights_only=False).loss == 2
