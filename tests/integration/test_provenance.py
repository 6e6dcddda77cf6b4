"""Each launch records the commit that it ran from."""

import subprocess
from pathlib import Path

from readers import manifest

import sglog


def git(*words):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    return subprocess.check_output(["git", *identity, *words], text=True).strip()


def test_the_commit_and_whether_tracked_files_differ(monkeypatch):
    monkeypatch.setattr("sys.argv", ["train.py"])
    git("init", "-q")
    Path("train.py").write_text("first")
    git("add", "train.py")
    git("commit", "-qm", "First")
    for text in ("first", "edited"):
        Path("train.py").write_text(text)
        sglog.TensorBoardLogger(resumed=True).close()
    commit = git("rev-parse", "HEAD")
    states = [launch["git"] for launch in manifest()["launches"]]
    assert states == [{"commit": commit, "dirty": False}, {"commit": commit, "dirty": True}]
