"""`sglog fork`: from a folder, from storage and from a live run, at each form of checkpoint."""

import json
import shlex
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp
from paths import FIXTURES
from readers import RUN, event_points, events, manifest, points, read_points, wandb_points
from samples import execute, sample

import sglog
from sglog import EpochNumber
from sglog.checkpoints import saving
from sglog.integrations import CheckpointFollower, latest_checkpoint
from sglog.testing.contract import _log_every_kind

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is")
FORK = Path("runs/fork")


def train(epochs, offset=0.0, collective=False, **options):
    with sglog.TensorBoardLogger(**options) as logger:
        logger.add_config("hp", {"offset": offset})
        for epoch in epochs:
            for batch in (2 * epoch, 2 * epoch + 1):
                logger.add_scalar("loss", batch + offset, batch)
            logger.add_image("sample", np.full((2, 2), 9 + epoch, np.uint8), global_step=epoch)
            state = {"weight": torch.tensor([epoch + offset])}
            logger.add_checkpoint(None, state, EpochNumber(epoch), collective=collective)
            logger.add_scalar("accuracy", epoch + offset, EpochNumber(epoch))


def resume_fork(**options):
    return sglog.TensorBoardLogger(experiment_name="fork", resumed=True, **options)


def snapshot(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in files}


def shown_tags(folder):
    panels = events(folder).Tags().values()
    return {tag for tags in panels if isinstance(tags, list) for tag in tags}


def contents(folder):
    run = sglog.read_run(folder)
    found = {"config": run.config, "summary": run.summary, "checkpoints": run.checkpoints}
    for name, kind in run.tags.items():
        if kind == "scalar":
            found[name] = repr(read_points(run, name)), run.scalars(name).times.tolist()
        else:
            media = [run.media(name, step) for step in run.steps(name)]
            found[name] = [(m.step, m.time, m.read() if m.file else m.value) for m in media]
    return found


def test_a_fork_at_a_checkpoint_is_a_new_run_that_goes_on_from_there(command):
    train(range(4))
    before = snapshot(RUN)
    printed = command("fork", RUN, FORK, "--at", "ckpt_1.pth").out
    assert "experiment_name='fork', resumed=True" in printed

    forked = manifest(FORK)
    assert forked["id"] != manifest()["id"]
    parent = {"id": manifest()["id"], "location": str(RUN.absolute()), "checkpoint": "ckpt_1.pth"}
    assert forked["parent"] == parent
    assert f"{RUN.absolute()}, at ckpt_1.pth" in command("show", FORK).out
    run = sglog.read_run(FORK)
    assert (run.status, run.steps("sample")) == ("interrupted", [0, 1])
    assert [(c.name, c.axis, c.step) for c in run.checkpoints.values()] == [
        ("ckpt_1.pth", "epoch", 1)
    ]
    assert len(list(FORK.glob("media/*/*"))) == 2
    assert [image.step for image in events(FORK).Images("sample")] == [0, 1]

    with resume_fork() as logger:
        assert torch.load(logger.download_remote_ckpt("ckpt_1.pth"))["weight"] == 1
        logger.add_scalar("loss", 0.5)
        logger.add_scalar("accuracy", 0.25)
        logger.add_checkpoint(None, {})
    expected = [(0, 0), (1, 1), (2, 2), (3, 3), (4, 0.5)]
    assert points("loss", FORK) == event_points("loss", FORK) == expected
    assert points("accuracy", FORK) == [(0, 0), (1, 1), (2, 0.25)]
    assert (FORK / "ckpt_2.pth").exists()
    assert (manifest(FORK)["id"], manifest(FORK)["parent"]) == (forked["id"], parent)
    assert snapshot(RUN) == before


@pytest.mark.parametrize("at", ["1", "ckpt_1", "runs/experiment/ckpt_1.pth"])
def test_the_checkpoint_is_named_as_people_name_it(command, at):
    train(range(3))
    assert json.loads(command("fork", RUN, FORK, "--at", at, "--json").out)["files"] == [
        "ckpt_1.pth"
    ]


def test_without_a_checkpoint_it_is_a_clean_copy(command):
    train(range(4))
    train(range(2, 3), offset=0.5, resumed=True)
    with sglog.TensorBoardLogger(resumed=True) as logger:
        _log_every_kind(logger, 6)
        logger.add_embedding("words", np.eye(3))
        logger.add_summary({"test/accuracy": 0.9})
        logger.alert("of the parent")
        logger.log({"counted": 1})
        Path("notes.txt").write_text("kept")
        logger.add_file("notes.txt")
    command("fork", RUN, FORK)

    assert contents(FORK) == contents(RUN)
    assert points("loss", FORK) == [(0, 0), (1, 1), (2, 2), (3, 3), (4, 4.5), (5, 5.5), (6, 6.5)]
    assert (sglog.read_run(FORK).status, sglog.read_run(FORK).alerts) == ("finished", [])
    for name in ("config.json", "projector_config.pbtxt", "notes.txt"):
        assert (FORK / name).read_bytes() == (RUN / name).read_bytes()
    assert shown_tags(FORK) == shown_tags(RUN) - {"sglog/alerts"}
    with resume_fork() as logger:
        logger.log({"counted": 2})
    assert points("counted", FORK) == [(0, 1), (1, 2)]


@pytest.mark.slow
def test_wandb_gets_one_curve_after_a_rollback(command, wandb_server):
    for epochs, offset in ((range(3), 0), (range(1, 2), 0.5)):
        with sglog.WandbLogger(resumed=True) as logger:
            for epoch in epochs:
                logger.add_scalar("loss", epoch + offset, epoch)
    command("fork", RUN, FORK)
    command("sync", FORK, "--to", "wandb")
    parent, fork = wandb_server.runs
    assert wandb_points(parent, "loss") == [(0, 0), (1, 1), (2, 2), (1, 1.5)]
    assert (wandb_points(fork, "loss"), fork.state) == ([(0, 0), (1, 1.5)], "finished")


def test_the_manuals_fork_goes_on_with_another_learning_rate(command):
    train(range(6), experiment_name="base")
    command(*shlex.split(sample("forking.md", "--at ckpt_3.pth"))[1:])
    code = sample("forking.md", "train_one_epoch")
    execute(code, train_one_epoch=lambda state, lr: state["weight"].item() * 10)
    assert sglog.read_run("runs/lower-lr").scalars("accuracy").values.tolist() == [
        0,
        1,
        2,
        3,
        30,
        30,
    ]
    assert sglog.read_run("runs/base").scalars("accuracy").values.tolist() == [0, 1, 2, 3, 4, 5]


def test_a_run_of_the_first_format_is_forked_whole(command):
    shutil.copytree(FIXTURES / "v1/every_kind", RUN)
    command("fork", RUN, FORK)
    assert contents(FORK) == contents(RUN)


def test_a_fork_is_forked_again_at_a_checkpoint_of_its_parent(command):
    train(range(2))
    train(range(2, 4), resumed=True)
    command("fork", RUN, FORK)
    command("fork", FORK, "runs/second", "--at", "0")
    assert points("loss", "runs/second") == [(0, 0), (1, 1)]


@pytest.mark.parametrize("collective", [False, True])
def test_from_storage_to_a_run_that_is_stored_beside_it(command, bucket, collective):
    stored = f"{bucket.url}/experiment"
    train(range(3), collective=collective, storage_location=bucket.url)
    shutil.rmtree(RUN)
    before = contents(stored)
    command("fork", stored, FORK, "--at", "1")
    command("sync", FORK)
    resume_fork(storage_location=bucket.url).close()
    shutil.rmtree(FORK)

    with resume_fork(storage_location=bucket.url) as logger:
        path, state = logger.download_remote_ckpt("ckpt_1"), {"weight": torch.zeros(1)}
        dcp.load(state, checkpoint_id=path) if collective else state.update(torch.load(path))
    assert state["weight"] == 1
    assert points("accuracy", FORK) == [(0, 0), (1, 1)]
    assert sglog.read_run(FORK).steps("sample") == [0, 1]
    assert contents(stored) == before


def test_a_copy_under_the_same_name_is_never_synced_over_its_parent(command):
    train(range(2), storage_location="mount")
    before = snapshot("mount")
    printed = command("fork", RUN, "elsewhere/experiment", "--at", "0").out
    assert f"checkpoints_dir_path='{Path('elsewhere/experiment').absolute()}'" in printed
    command("sync", "elsewhere/experiment")
    assert snapshot("mount") == before


def test_a_live_run_is_forked_at_a_save_that_was_written_in_the_background(command, monkeypatch):
    may_write, save = threading.Event(), saving.save
    monkeypatch.setattr(saving, "save", lambda *args: may_write.wait() and save(*args))
    with sglog.TensorBoardLogger() as logger:
        logger.add_scalar("loss", 1, 1)
        logger.add_checkpoint("last", {"step": 1}, blocking=False)
        logger.add_scalar("loss", 2, 2)
        may_write.set()
        logger.flush()
        command("fork", RUN, FORK, "--at", "last")
        logger.add_scalar("loss", 3, 3)
    assert points("loss", FORK) == [(1, 1)]
    assert points("loss") == [(1, 1), (2, 2), (3, 3)]


def test_an_earlier_save_that_was_copied_back_has_its_own_step(command):
    with sglog.TensorBoardLogger() as logger:
        for step in range(3):
            logger.add_scalar("loss", step, step)
            logger.add_checkpoint("last", {"step": step}, step)
            shutil.copy(RUN / "last.pth", f"{step}.backup")
    shutil.copy("1.backup", RUN / "last.pth")
    command("fork", RUN, FORK, "--at", "last")
    assert points("loss", FORK) == [(0, 0), (1, 1)]


def test_a_trainer_goes_on_from_its_own_checkpoint_and_leaves_the_parents_alone(command):
    with sglog.TensorBoardLogger(storage_location="mount") as logger:
        follower = CheckpointFollower(logger)
        for step in range(3):
            logger.add_scalar("loss", step, step)
            (saved := Path(f"out/checkpoint-{step}")).mkdir(parents=True)
            torch.save(step, saved / "model.pt")
            follower.add(saved, "trainer", rotates=True)
            follower.catch_up()
    command("fork", "mount/experiment", FORK, "--at", "checkpoint-1")
    resume_fork(storage_location="mount").close()
    shutil.rmtree(FORK)

    with resume_fork(storage_location="mount") as logger:
        assert torch.load(Path(latest_checkpoint(logger), "model.pt")) == 1
        assert "out/checkpoint-1" not in CheckpointFollower(logger)
    assert points("loss", FORK) == [(0, 0), (1, 1)]


def test_an_added_folder_serves_as_the_checkpoint_and_later_files_stay_behind(command):
    with sglog.TensorBoardLogger() as logger:
        for step, name in enumerate(["vocabulary", "weights", "results"]):
            logger.add_scalar("loss", step, step)
            (RUN / name).mkdir()
            (RUN / name / "data").write_text(name)
            logger.add_file(name)
    report = json.loads(command("fork", RUN, FORK, "--at", "weights/", "--json").out)
    assert sorted(report["files"]) == ["vocabulary", "weights"]
    assert points("loss", FORK) == [(0, 0), (1, 1)]
    with resume_fork() as logger:
        assert Path(logger.download_remote_ckpt("weights"), "data").read_text() == "weights"


def test_what_the_parent_has_lost_is_named_and_the_rest_is_copied(command):
    train(range(2))
    next(RUN.glob("media/*/0-*")).unlink()
    (RUN / "ckpt_0.pth").write_bytes((RUN / "ckpt_0.pth").read_bytes()[:99])
    with next(RUN.glob("records.*")).open("ab") as file:
        file.write(b"\0\0\n")
    warnings = command("fork", RUN, FORK).err
    for words in ("files of 1 media", "ckpt_0.pth cannot be used", "1 damaged record"):
        assert words in warnings
    run = sglog.read_run(FORK)
    assert (run.steps("sample"), list(run.checkpoints)) == ([1], ["ckpt_1.pth"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((RUN, FORK, "--at", "best"), "no checkpoint 'best': it has ckpt_1.pth, ckpt_0.pth"),
        ((RUN, FORK, "--at", "../experiment/run.json"), "no checkpoint"),
        ((RUN, FORK, "--at", ""), "no checkpoint"),
        ((RUN, FORK, "--at", "0"), "ckpt_0.pth cannot be used: it is empty"),
        ((RUN, FORK, "--at", "stray"), "neither a checkpoint nor an added file"),
        ((RUN, "runs"), "exists already"),
        ((RUN, RUN / "child"), "within the run"),
        ((RUN, "s3://bucket/fork"), "must be a local folder"),
        (("runs", "fork"), "not an sglog run"),
    ],
)
def test_a_refusal_names_the_cause_and_leaves_nothing(command, arguments, cause):
    train(range(2))
    (RUN / "ckpt_0.pth").write_bytes(b"")
    (RUN / "stray").write_text("not added")
    before = sorted(Path().rglob("*"))
    assert cause in command("fork", *arguments, expect=2).err
    assert sorted(Path().rglob("*")) == before
