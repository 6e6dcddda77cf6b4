"""A W&B run that looks right: its names, axes and captions, beside what the user logs directly."""

import os
import random
import shutil
from pathlib import Path

import pytest
import torch
import wandb
from processes import posix_only
from readers import (
    LOADERS,
    RUN,
    event_points,
    records,
    tensorboard,
    wandb_axis,
    wandb_definitions,
    wandb_points,
)
from small_runs import callback_loop

import sglog
from sglog.backends.wandb import internals
from sglog.cli import main as sglog_main

pytestmark = [pytest.mark.slow, pytest.mark.oldest]

MAX, MIN = [2], [1]  # as a run's config spells summaries
new_client = pytest.mark.skipif(internals._VERSION < (0, 32), reason="needs wandb 0.32")


def sync():
    assert sglog_main(["sync", str(RUN)]) == 0


def forget_variables(monkeypatch, *names):
    for name in names:
        monkeypatch.delenv(name)
    wandb.teardown()  # the client reads them once


def test_variables_name_the_remote_run_but_not_the_folder(wandb_server, monkeypatch, warnings):
    for name, value in {"PROJECT": "lab", "NAME": "trial", "RUN_GROUP": "g"}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    sglog.WandbLogger("passed", "sglog").close()
    sglog.WandbLogger(mode="offline").close()
    forget_variables(monkeypatch, "WANDB_PROJECT", "WANDB_NAME", "WANDB_RUN_GROUP")
    sync()
    monkeypatch.setenv("WANDB_PROJECT", "elsewhere")
    monkeypatch.setenv("WANDB_NAME", "renamed")
    wandb.teardown()
    with sglog.WandbLogger(resumed=True) as logger:
        assert logger.local_dir() == str(RUN.absolute())
    names = [(s.project, s.attrs["displayName"], s.attrs["groupName"]) for s in wandb_server.runs]
    assert names == [("passed", "sglog", "g"), ("lab", "trial", "g")]
    (warning,) = warnings()
    assert "in spite of WANDB_PROJECT=elsewhere WANDB_NAME=renamed" in warning


def test_sync_and_resume_leave_the_users_name_and_the_machine(wandb_server):
    with wandb.init(name="my-name"), sglog.WandbLogger(tags=["first"]) as logger:
        logger.add_scalar("x", 1)
    (sent,) = wandb_server.runs
    sent.attrs["tags"] = ["edited in the app"]
    sent.files["wandb-metadata.json"] = b"of the job"
    sync()
    assert sent.files["wandb-metadata.json"] == b"of the job"
    sglog.WandbLogger(resumed=True, tags=["first"]).close()
    assert sent.attrs["displayName"] == "my-name"
    assert sent.attrs.get("tags") != ["first"]
    sglog.WandbLogger(resumed=True, name="asked for").close()
    assert sent.attrs["displayName"] == "asked for"


def test_axes_survive_a_sync_a_resume_and_an_empty_disk(wandb_server):
    axes = {"loss": "epoch", "mAP@0.50": "epoch", "a*b.c": "v1.step", "own": "theirs"}
    with wandb.init(id="known"), sglog.WandbLogger() as logger:
        wandb.define_metric("own", step_metric="theirs")
        for tag in list(axes)[:3]:
            logger.add_scalar(tag, 1, sglog.Step(axes[tag], 0))
    (sent,) = wandb_server.runs

    def found():
        return {key: wandb_axis(sent, key) for key in axes}

    assert found() == axes
    sync()
    assert found() == axes
    for tag in ("test/acc", "on a new machine"):
        with sglog.WandbLogger(resumed=True, wandb_id="known", project=sent.project) as logger:
            logger.add_scalar(tag, 1)
        axes[tag] = "global_step"
        assert found() == axes
        shutil.rmtree("runs")


@pytest.mark.parametrize(
    "when", ["first", "after a value", pytest.param("joined", marks=new_client)]
)
def test_the_users_definitions_win(wandb_server, when):
    def define():
        wandb.define_metric("v/*", step_metric="epoch", summary="max")
        wandb.run.define_metric("loss", summary="min")

    if when == "joined":
        wandb.init()
        define()
    with sglog.WandbLogger() as logger:
        if when == "after a value":
            logger.log({"epoch": 0, "v/acc": 0.0, "loss": 9})
            wandb_server.wait_for(lambda: wandb_server.runs[0].history)
        if when != "joined":
            define()
        for epoch, value in enumerate([0.25, 0.75, 0.5], 1):
            logger.log({"epoch": epoch, "v/acc": value, "loss": value})
    wandb.finish()
    (sent,) = wandb_server.runs
    assert (sent.summary["v/acc"], sent.summary["loss"]) == ({"max": 0.75}, {"min": 0.25})
    with sglog.WandbLogger(resumed=True) as logger:
        logger.log({"epoch": 4, "v/new": 1})
    found = wandb_definitions(sent)
    assert [found[key] for key in ("v/acc", "v/new", "loss")] == [
        ("epoch", MAX),
        ("epoch", MAX),
        ("global_step", MIN),
    ]


def test_definitions_made_offline_arrive_with_sync(wandb_server):
    with sglog.WandbLogger(mode="offline") as logger:
        logger.run.define_metric("v/*", step_metric="epoch", summary="max")
        logger.log({"epoch": 3, "v/acc": 0.5})
    sync()
    assert wandb_definitions(wandb_server.runs[0])["v/acc"] == ("epoch", MAX)


def test_the_users_own_steps_arrive_beside_batch_scalars(wandb_server):
    total = torch.zeros(())
    with sglog.WandbLogger() as logger:
        for epoch in range(10):
            wandb.log({"x": epoch, "nested": {"a": 1}}, step=epoch)
            total += 1
            wandb.log({"held": total}, commit=False)
            total += 100
            for _ in range(20):
                logger.add_scalar("batch", 1)
            logger.flush()
            logger.run.log({"y": -epoch, "step": "text"}, step=epoch)
            total -= 100
    (sent,) = wandb_server.runs
    assert [wandb_axis(sent, key) for key in "xy"] == ["step", "step (axis)"]
    assert wandb_definitions(sent)["nested.a"][0] == "step"
    assert wandb_points(sent, "x", "step") == [(epoch, epoch) for epoch in range(10)]
    assert wandb_points(sent, "y", "step (axis)") == [(epoch, -epoch) for epoch in range(10)]
    assert wandb_points(sent, "held", "step (axis)") == [(epoch, epoch + 1) for epoch in range(10)]
    assert len(wandb_points(sent, "batch")) == 200
    with pytest.raises(wandb.errors.Error, match=r"wandb\.init"):
        wandb.log({"x": 1})


def test_the_users_rows_get_the_steps_that_plain_wandb_gives_them(wandb_server):
    dice, calls, step = random.Random(0), [({"k": 0}, 3, None)], 3
    for number in range(200):
        step += dice.choice([1, 1, 4])  # never below wandb's own count, where it would drop a row
        calls.append(
            ({f"k{number}": 1}, dice.choice([None, step]), dice.choice([None, True, False]))
        )
    with wandb.init(id="plain") as plain:
        for call in calls:
            plain.log(*call)
    with sglog.WandbLogger(wandb_id="ours") as logger:
        for call in calls:
            logger.add_scalar("batch", 1)
            logger.run.log(*call)

    def steps(run_id, axis):
        rows = wandb_server.run(run_id).history
        return {key: row[axis] for row in rows for key in row if key.startswith("k")}

    assert steps("ours", "step") == steps("plain", "_step")
    assert len(steps("plain", "_step")) == len(calls)


def test_captions_carry_the_step(wandb_server):
    with sglog.WandbLogger() as logger:
        logger.add_image("plain", torch.ones(2, 2), global_step=700)
        logger.add_image("titled", torch.ones(2, 2), global_step=700, caption="a cat")
        logger.add_video("video", torch.ones(2, 1, 2, 2), global_step=700)
        logger.add_audio("audio", torch.zeros(8), global_step=700)
        logger.add_text("text", "words", global_step=700)
    (sent,) = wandb_server.runs
    values = {key: value for row in sent.history for key, value in row.items()}
    captions = [values[key]["caption"] for key in ("plain", "titled", "video", "audio")]
    assert captions == ["global_step 700", "a cat (global_step 700)", *["global_step 700"] * 2]
    assert b"global_step 700" in sent.files[values["text"]["path"]]


@posix_only
def test_tensorboard_shows_the_run_once(wandb_server):
    with sglog.WandbLogger(mode="offline") as logger:
        logger.add_scalar("x", 0)
    (events,) = RUN.glob("events*")
    (files,) = RUN.glob("wandb/offline-run-*/files")
    os.symlink(events.absolute(), files / events.name)  # as the first release left it
    with sglog.WandbLogger(resumed=True) as logger:
        logger.add_scalar("x", 1)
        logger.upload()
        wandb_server.wait_for(lambda: events.name in wandb_server.runs[0].files)
        for loader in LOADERS:
            with tensorboard("runs", loader) as board:
                board.wait_for_tag("x", "experiment")
                assert board.get("runs").json() == ["experiment"]
    assert [path.parent for path in Path("runs").rglob("*tfevents*")] == [RUN, RUN]


@new_client
def test_ten_thousand_tags_arrive_with_their_axes(wandb_server, warnings):
    tags = [f"layer{number}.weight" for number in range(10_000)]
    with sglog.WandbLogger() as logger:
        for step in range(2):
            logger.add_scalars(dict.fromkeys(tags, step), step)
        wandb_server.wait_for(lambda: len(wandb_server.runs[0].rows) > 1)
        wandb.define_metric("layer1*", summary="max")  # the client then writes its own table
    sglog.WandbLogger(resumed=True).close()
    (sent,) = wandb_server.runs
    assert sum(key.startswith("layer") for row in sent.history for key in row) == 20_000
    found = wandb_definitions(sent)
    assert {found[tag.replace(".", "\\.")][0] for tag in tags} == {"global_step"}
    assert (found["layer10\\.weight"][1], found["layer20\\.weight"][1], warnings()) == (MAX, [], [])


def test_batches_and_epochs_reach_every_backend_on_their_own_axes(wandb_server):
    with sglog.WandbLogger() as logger:
        callback_loop(sglog.MetricsCallback(logger, log_on_batch_end=True))
    (mirrored,) = wandb_server.runs
    for tag, axis, expected in [
        ("loss/train_batch", "global_batch_step", [(step, step / 2) for step in range(6)]),
        ("loss/train_epoch", "epoch", [(0, 10), (1, 11)]),
        ("loss/valid_epoch", "epoch", [(0, 20), (1, 21)]),
        ("lr/_base_epoch", "epoch", [(0, 0.5), (1, 0.5)]),
    ]:
        assert event_points(tag) == wandb_points(mirrored, tag, axis) == expected
        assert wandb_axis(mirrored, tag) == axis


@pytest.mark.parametrize("placeholder", ["N.A.", "-", "pending"])
def test_a_placeholder_never_takes_the_name_of_a_curve(wandb_server, placeholder):
    with sglog.WandbLogger() as logger:
        logger.log({"val": placeholder, "phase": "warm-up"})
    with sglog.WandbLogger(resumed=True) as logger:
        for value in (2.0, placeholder, 1.0):
            logger.log({"val": value})
    (mirrored,) = wandb_server.runs
    assert event_points("val") == wandb_points(mirrored, "val") == [(1, 2.0), (3, 1.0)]
    texts = [(r.get("name", r["tag"]), r["value"]) for r in records(kind="text")]
    assert texts == [("val (text)", placeholder), ("phase", "warm-up"), ("val (text)", placeholder)]
