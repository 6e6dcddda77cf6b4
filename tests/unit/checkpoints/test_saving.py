"""Saving checkpoints with `add_checkpoint`, at once and in the background."""

import argparse
import threading

import pytest
import torch
from omegaconf import OmegaConf
from readers import RUN, load_checkpoint, points, saved_checkpoints

import sglog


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
    assert saved_checkpoints() == ["%2E.%2Fup", "a", "b", "ckpt_7", "ckpt_8", "x%2Fy"]
    assert torch.load(logger.download_remote_ckpt("x/y")) == {"tag": "x/y"}


def test_a_checkpoint_is_on_disk_with_the_records_before_it(logger):
    logger.add_scalar("x", 1)
    logger.add_checkpoint("c", {"config": OmegaConf.create({"a": [1], "b": "${a}"})})
    assert load_checkpoint("c") == {"config": {"a": [1], "b": [1]}}
    assert points("x") == [(0, 1)]


def test_a_failed_save_raises_and_leaves_the_previous_file(logger):
    logger.add_checkpoint("c", {"n": 1})
    with pytest.raises(TypeError, match="pickle"):
        logger.add_checkpoint("c", {"n": 2, "lock": threading.Lock()})
    assert load_checkpoint("c") == {"n": 1}
    assert list(RUN.glob(".sglog-tmp*")) == []


DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif("not torch.cuda.is_available()"))]


@pytest.mark.parametrize("device", DEVICES)
def test_a_background_save_holds_a_snapshot_with_its_sharing(logger, gate, device):
    weight = torch.arange(6, dtype=torch.bfloat16, device=device)
    state = {"weight": weight, "tied": weight.detach(), "view": weight[2::2], "steps": [1]}
    logger.add_checkpoint("c", {"gate": gate, **state}, blocking=False)
    assert saved_checkpoints() == []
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
    assert [load_checkpoint(f"ckpt_{step}").unique().item() for step in range(5)] == list(range(5))


def test_a_background_failure_surfaces_at_the_next_save_or_at_close(logger):
    logger.add_checkpoint("bad", {"f": lambda: 0}, blocking=False)
    with pytest.raises(sglog.LoggerError, match=r"bad\.pth"):
        logger.add_checkpoint("good", {})
    logger.add_checkpoint("worse", {"f": lambda: 0}, blocking=False)
    with pytest.raises(sglog.LoggerError, match=r"worse\.pth"):
        logger.close()
    assert saved_checkpoints() == ["good"]


def test_a_state_that_cannot_be_copied_is_saved_at_once(logger):
    loss = torch.ones(1, requires_grad=True) * 2
    logger.add_checkpoint("c", argparse.Namespace(loss=loss), blocking=False)
    assert torch.load(RUN / "c.pth", weights_only=False).loss == 2
