"""Files that `add_file` copies into the run folder."""

import os
from pathlib import Path

import pytest
import torch
from processes import wait_for
from readers import RUN, load_checkpoint, records

import sglog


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
    assert load_checkpoint("best") == "trained"
    assert sorted(path.read_text() for path in RUN.rglob("notes.txt")) == ["a", "b"]
