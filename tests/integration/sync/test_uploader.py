"""Uploads to a folder as the store."""

import os
from pathlib import Path

import numpy as np
import pytest
from processes import wait_for
from readers import RUN, points

import sglog


def test_an_upload_looks_at_new_media_only(monkeypatch):
    def upload(step):
        logger.add_image("x", np.zeros((2, 2)), global_step=step)
        logger.upload()
        wait_for(lambda: any(Path("mount/experiment/media").glob(f"*/{step}-*")))

    with sglog.TensorBoardLogger(storage_location="mount") as logger:
        for step in range(3):
            upload(step)
        looked_at, stat = [], Path.stat
        with monkeypatch.context() as patch:
            patch.setattr(Path, "stat", lambda p, **k: looked_at.append(p.name) or stat(p, **k))
            upload(3)

    steps = {name.split("-")[0] for name in looked_at if name.endswith(".png")}
    assert "3" in steps and "0" not in steps


def test_a_store_that_is_a_file_raises_at_construction():
    Path("file").touch()
    with pytest.raises(sglog.LoggerError, match="cannot write to"):
        sglog.TensorBoardLogger(storage_location="file")


def test_a_store_that_is_the_run_folder_is_local():
    with sglog.TensorBoardLogger(storage_location="runs") as logger:
        logger.add_scalar("x", 1)
    assert (points("x"), "previous" in os.listdir(RUN)) == ([(0, 1)], False)


def test_files_in_the_store_that_are_no_run_stay_where_they_are():
    Path("mount/experiment/train").mkdir(parents=True)
    Path("mount/experiment/train/1.jpg").touch()
    sglog.TensorBoardLogger(storage_location="mount").close()
    assert Path("mount/experiment/train/1.jpg").exists()


def test_what_a_killed_upload_left_in_a_folder_store_is_removed():
    Path("mount/experiment").mkdir(parents=True)
    Path("mount/experiment/.sglog-tmp-0123").touch()
    sglog.TensorBoardLogger(storage_location="mount").close()
    assert list(Path("mount").rglob(".sglog-tmp*")) == []


def test_a_log_that_cannot_roll_over_is_still_uploaded(monkeypatch):
    monkeypatch.setattr("sglog.sync.pacing._RESEND_SECONDS", 0)
    monkeypatch.setattr("sglog.format.journal.Journal.roll_soon", lambda self: None)  # a full disk
    with sglog.TensorBoardLogger(storage_location="mount") as logger:
        for count in (2000, 1):
            logger.add_scalars({f"{count}/{number}": 1 for number in range(count)})
            logger.upload()
            wait_for(lambda n=count: points(f"{n}/0", "mount/experiment"))
        assert points("1/0", "mount/experiment") == [(0, 1)]
