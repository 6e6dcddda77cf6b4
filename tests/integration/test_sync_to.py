"""Sending a finished run to a place that it was never logged to."""

import json
import shutil
from pathlib import Path

import new_kinds
import numpy as np
import pytest
from paths import FIXTURES
from processes import sync
from readers import RUN, manifest, records, wandb_axis, wandb_media, wandb_points, wandb_text
from small_runs import finished_run

import sglog

pytestmark = pytest.mark.slow

FIRST_FORMAT = FIXTURES / "v1/every_kind"


@pytest.mark.parametrize("options", [{}, {"key": "wandb", "mode": "disabled"}], ids=str)
def test_to_wandb_with_media_and_the_original_times(wandb_server, options):
    finished_run(**options)
    for _ in range(2):
        sync(RUN, "--to", "wandb", "--set", "entity=lab", "--set", "tags=old,007")

    (sent,) = wandb_server.runs
    assert (sent.entity, sent.project, sent.state) == ("lab", "vision", "finished")
    assert (sent.config, sent.attrs["tags"]) == ({"lr": 0.1}, ["old", "007"])
    assert wandb_points(sent, "loss", "epoch") == [(0, 1 / 3), (1, 1 / 4), (2, 1 / 5)]
    assert wandb_axis(sent, "loss") == "epoch"
    times = [row["_timestamp"] for row in sent.history if "loss" in row]
    assert times == [record["time"] for record in records(tag="loss")]
    assert wandb_media(sent, "image") == [(RUN / records(tag="image")[0]["path"]).read_bytes()]
    assert wandb_text(sent, "note") == ["<b>"]
    assert sent.files["ckpt_latest.pth"] == (RUN / "ckpt_latest.pth").read_bytes()
    assert "another entity" in sync(RUN, "--to=wandb", "--set=entity=other", expect=2).stderr


def test_a_run_of_the_first_format_is_sent_and_then_continued_in_wandb(wandb_server):
    shutil.copytree(FIRST_FORMAT, RUN)
    tag = records(kind="scalar")[0]["tag"]
    before = len(records(tag=tag))
    sync(RUN, "--to", "wandb")
    with sglog.WandbLogger(resumed=True) as logger:
        logger.add_scalar(tag, 7.0)

    (sent,) = wandb_server.runs
    values = [row[tag] for row in sent.history if tag in row]
    assert (len(values), values[-1]) == (before + 1, 7)


def test_to_s3_leaves_the_runs_own_storage_as_it_was(bucket, s3_proxy):
    finished_run(storage_location="mount")
    own = {path: path.stat().st_ino for path in Path("mount").rglob("*")}
    settings = manifest()["settings"]
    sync(RUN, "--to", bucket.url)
    s3_proxy.puts.clear()
    sync(RUN, "--to", bucket.url)
    sync(RUN)

    copy = sglog.read_run(f"{bucket.url}/experiment")
    assert copy.scalars("loss").times.tolist() == [record["time"] for record in records(tag="loss")]
    assert copy.media("image").read() == sglog.read_run(RUN).media("image").read()
    assert list(copy.checkpoints) == ["ckpt_latest.pth"]
    assert s3_proxy.puts == [] and manifest()["settings"] == settings
    assert own == {path: path.stat().st_ino for path in Path("mount").rglob("*")}


def test_the_runs_flags_hold_unless_they_are_set():
    finished_run(save_checkpoints_remote=False)
    checkpoint = Path("copies/experiment/ckpt_latest.pth")

    assert "save_checkpoints_remote off" in sync(RUN, "--to", "./copies").stderr
    assert not checkpoint.exists()
    assert not sync(RUN, "--to", "./copies", "--set", "save_checkpoints_remote=true").stderr
    assert checkpoint.exists() and not manifest()["settings"]["save_checkpoints_remote"]


def test_what_an_outage_kept_back_is_owed_afterwards(wandb_server):
    finished_run()
    wandb_server.set_outage("refuse")
    assert "wandb lacks" in sync(RUN, "--to", "wandb", "--t", "1", expect=1).stderr
    wandb_server.set_outage(None)
    sync(RUN)
    assert len(wandb_points(wandb_server.runs[0], "loss", "epoch")) == 3


def test_more_histograms_at_one_step_than_a_row_of_wandb_holds(wandb_server):
    values = np.random.default_rng(0).normal(size=600)
    with sglog.TensorBoardLogger() as logger:
        for number in range(1100):
            logger.add_histogram(f"layer {number}", values, 512, global_step=0)
    sync(RUN, "--to", "wandb")

    keys = {key for row in wandb_server.runs[0].history for key in row}
    assert sum(key.startswith("layer") for key in keys) == 1100


def test_new_kinds_reach_wandb_as_their_fallbacks(wandb_server, monkeypatch, command):
    new_kinds.leave_run(monkeypatch)
    command("sync", RUN, "--to", "wandb")

    (sent,) = wandb_server.runs
    (table,) = map(json.loads, wandb_media(sent, "newtable"))
    assert (table["columns"], table["data"]) == (["a"], [[1]])
    assert wandb_media(sent, "newimage") == [new_kinds.PNG]
    assert wandb_text(sent, "newtext") == [new_kinds.WORDS]
    assert sent.files[new_kinds.BLOB_NAME] == new_kinds.BLOB
