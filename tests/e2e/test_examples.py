import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from paths import EXAMPLES
from processes import kill_with_children, posix_only, python, sync
from readers import events, points, projector, records, wandb_axis, wandb_points
from wandb_server import API_KEY

import sglog

pytestmark = pytest.mark.slow

DIGITS = Path("runs/digits")


def test_minimal():
    python(EXAMPLES / "minimal.py")
    assert len(events("runs/minimal").Scalars("loss")) == 100


def test_digits_with_no_arguments_logs_every_kind():
    output = python(EXAMPLES / "train_digits.py").stdout
    assert f"tensorboard --logdir {DIGITS.absolute()}" in output
    assert points("valid/accuracy", DIGITS)[-1][1] > 0.95
    kinds = "config scalar image video audio histogram text table graph checkpoint removal file"
    assert {record["kind"] for record in records(DIGITS)} == set(kinds.split())


def test_shapes_learns_and_logs_each_kind_of_evaluation():
    assert "sglog:" not in python(EXAMPLES / "train_shapes.py", "--epochs=2").stderr
    run = sglog.read_run("runs/shapes")
    kinds = "scalar image table pr_curve confusion_matrix embedding mesh plotly"
    assert set(run.tags.values()) == set(kinds.split())
    counts = run.media("valid/confusion").value["counts"]
    assert counts.trace() > counts[0].sum()  # better than calling every pixel background
    assert sorted(projector("runs/shapes")) == ["valid/features:00000", "valid/features:00001"]


def test_digits_fills_wandb_and_s3_and_resumes_on_an_empty_disk(wandb_server, bucket):
    config = (EXAMPLES / "logger.yaml").read_text().replace("logger: tensorboard", "logger: wandb")
    Path("logger.yaml").write_text(config)
    command = [EXAMPLES / "train_digits.py", "--config=logger.yaml", f"--storage={bucket.url}"]
    python(*command, "--epochs=2")
    shutil.rmtree("runs")
    result = python(*command, "--epochs=4", "--resume")
    assert ("Resuming at epoch 2" in result.stdout, "sglog:" in result.stderr) == (True, False)
    (sent,) = wandb_server.runs
    losses = wandb_points(sent, "train/loss", "global_batch_step")
    assert losses == points("train/loss", DIGITS)
    assert [step for step, _ in losses] == list(range(4 * 45))
    checkpoint = (DIGITS / "ckpt_latest.pth").read_bytes()
    assert sent.files["ckpt_latest.pth"] == bucket.read("digits/ckpt_latest.pth") == checkpoint


@posix_only
def test_digits_after_wandb_login_survives_a_kill_a_resume_and_a_sync(wandb_server, monkeypatch):
    """The server's address is the only variable, but for those that turn telemetry off."""
    kept = ("WANDB_BASE_URL", "WANDB_ERROR_REPORTING", "WANDB_X_DISABLE_STATS")
    kept += ("WANDB_X_STATS_COREWEAVE_METADATA_BASE_URL",)
    for name in list(os.environ):
        if name.startswith(("WANDB_", "NETRC", "XDG_")) and name not in kept:
            monkeypatch.delenv(name)
    Path("home").mkdir()
    monkeypatch.setenv("HOME", str(Path("home").absolute()))
    python("-m", "wandb", "login", API_KEY)
    assert API_KEY in Path("home/.netrc").read_text()

    command = [EXAMPLES / "train_digits.py", "--logger", "wandb"]
    with subprocess.Popen([sys.executable, *command, "--epochs=100000"]) as job:
        try:
            wandb_server.wait_for(lambda: any(sent.rows for sent in wandb_server.runs), 120)
            wandb_server.wait_for(lambda: "ckpt_latest.pth" in wandb_server.runs[0].files, 120)
        finally:
            kill_with_children(job)
    epochs = points("valid/loss", DIGITS)[-1][0] + 2
    resumed = python(*command, "--resume", f"--epochs={epochs}")
    assert ("Resuming at epoch" in resumed.stdout, "sglog:" in resumed.stderr) == (True, False)
    assert "everything has arrived" in sync(DIGITS).stdout

    (sent,) = wandb_server.runs
    assert (sent.state, sent.project) == ("finished", "sglog-examples")
    axes = {"train/loss": "global_batch_step", "valid/loss": "epoch", "valid/accuracy": "epoch"}
    for tag, axis in axes.items():
        assert wandb_points(sent, tag, axis) == points(tag, DIGITS)
    logged = {
        (r["tag"], r["axis"]) for r in records(DIGITS) if r["kind"] in ("scalar", "histogram")
    }
    assert {(tag, wandb_axis(sent, tag)) for tag, _ in logged} == logged
    marks = [row["_sglog"] for row in sent.history if "_sglog" in row]
    assert len(marks) == len(set(marks)) > 0
