"""`download_remote_ckpt` repairs a damaged local checkpoint from storage, and never returns one."""

import os
import shutil
import time
from pathlib import Path

import pytest
import torch
from readers import RUN
from stored_runs import DAMAGES

import sglog
from sglog.checkpoints import Entry, trainer_checkpoints

DAMAGE = {how: DAMAGES[how] for how in ("emptied", "halved", "zeroed")}


def open_run(storage_location="mount"):
    return sglog.TensorBoardLogger(storage_location=storage_location, resumed=True)


def saved_file(form):
    """Save a checkpoint named "last", and return the file that has its weights."""
    state = {"weight": torch.arange(5000.0)}
    with open_run() as logger:
        if form == "trainer":
            (RUN / "last").mkdir()
            torch.save(state, path := RUN / "last/model.bin")
            entry = Entry(time.time(), "saver", True, sizes={path.name: path.stat().st_size})
            trainer_checkpoints.write(RUN, {"last": entry})
            return path
        logger.add_checkpoint("last", state, collective=form == "sharded")
    return next(RUN.glob("last.dcp/*.distcp"), RUN / "last.pth")


def spoil(path, damage):
    """As a failing disk does it, the file keeps its time."""
    status, data = path.stat(), DAMAGE[damage](path.read_bytes())
    path.write_bytes(data)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    return data


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("form", ["file", "sharded", "trainer"])
def test_it_is_repaired_and_the_damaged_one_is_kept(form, damage):
    good = (path := saved_file(form)).read_bytes()
    bad = spoil(path, damage)
    with open_run() as logger:
        assert path.absolute().is_relative_to(logger.download_remote_ckpt("last"))
        assert path.read_bytes() == good
    name = path.relative_to(RUN)
    assert [kept.read_bytes() for kept in RUN.glob(f"previous/*/{name}")] == [bad]
    assert Path("mount/experiment", name).read_bytes() == good


@pytest.mark.parametrize("stored", ["none", "damaged"])
@pytest.mark.parametrize("form", ["file", "sharded", "trainer"])
def test_with_no_good_copy_the_error_names_the_damage(form, stored):
    spoil(path := saved_file(form), "zeroed")
    if stored == "none":
        shutil.rmtree("mount")
    else:
        spoil(Path("mount/experiment", path.relative_to(RUN)), "zeroed")
    with (
        open_run("local" if stored == "none" else "mount") as logger,
        pytest.raises(sglog.LoggerError, match=r"is damaged \(.*(zeros|checksum)"),
    ):
        logger.download_remote_ckpt("last")
    assert path.exists()


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("form", ["file", "sharded", "trainer"])
def test_sync_repairs_it_and_leaves_the_stored_copy(form, damage, command):
    good = (path := saved_file(form)).read_bytes()
    path.write_bytes(DAMAGE[damage](good))
    assert "everything has arrived" in command("sync", RUN).out
    assert Path("mount/experiment", path.relative_to(RUN)).read_bytes() == good
    assert path.read_bytes() == good
    shutil.rmtree("runs")
    with open_run() as logger:
        logger.download_remote_ckpt("last")
    assert path.read_bytes() == good
