"""The life of a W&B run, with the real client."""

import collections
import io
import json
import math
import os
import shutil
from pathlib import Path

import pytest
import torch
import wandb
import wandb_offline
from processes import on_terminal, posix_only, python, run, script, sync, wait_for
from readers import RUN, manifest, records, wandb_axis, wandb_points
from wandb_server import WandbServer

import sglog
from sglog.backends.wandb import internals


def load(data):
    return torch.load(io.BytesIO(data), weights_only=True)


def test_resume_continues_the_run_by_its_id_file(wandb_server):
    for launch in (1, 2):
        with sglog.WandbLogger("vision", resumed=True) as logger:
            logger.add_config("c", {"lr": launch})
            logger.add_scalar("x", launch)
            logger.log({"y": launch})
    (sent,) = wandb_server.runs
    assert [path.name for path in RUN.glob("wandb_id.*")] == [f"wandb_id.{sent.id}"]
    assert wandb_points(sent, "x") == wandb_points(sent, "y") == [(0, 1), (1, 2)]
    assert (sent.project, sent.attrs["displayName"]) == ("vision", "experiment")
    assert (sent.state, sent.config, wandb_axis(sent, "x")) == (
        "finished",
        {"lr": 2},
        "global_step",
    )
    assert [record["value"] for record in records(kind="config")] == [{"lr": 1}, {"lr": 2}]


def test_rows_sent_together_are_what_the_client_would_send(wandb_server, monkeypatch):
    histogram = wandb.Histogram(np_histogram=([1, 2], [-1e-7, 0.1, 1e22])).to_json()
    numbers = [0.1, -0.0, 1.0, 5e-324, 1e308, 2**63 - 1, math.nan, math.inf, -math.inf]
    rows = [{"a/é.x": value, "_timestamp": 1.5, "text": '"é'} for value in [*numbers, histogram]]
    with wandb.init(id="plain") as plain:
        for row in rows:
            plain.log(row)
        step = plain.step
    with wandb.init(id="together") as together, monkeypatch.context() as patch:
        patch.setattr(wandb.Run, "log", None)
        internals.log_rows(together, collections.deque(rows))
        assert together.step == step == len(rows)

    def sent(run_id):
        history = wandb_server.run(run_id).history
        return [json.dumps({**row, "_runtime": 0}, sort_keys=True) for row in history]

    assert sent("together") == sent("plain")
    assert len(sent("plain")) == len(rows)


def test_rows_that_a_finished_run_cannot_take_are_kept(wandb_server):
    rows = collections.deque([{"x": 1}, {"x": 2}])
    with wandb.init() as finished:
        pass
    with pytest.raises((ConnectionError, wandb.errors.UsageError)):
        internals.log_rows(finished, rows)
    assert list(rows) == [{"x": 1}, {"x": 2}]


def test_rows_do_not_pile_up_behind_a_dead_client(wandb_server, monkeypatch):
    waiting = []

    def fail(run, rows):
        waiting.append(len(rows))
        raise BrokenPipeError

    with sglog.WandbLogger() as logger, monkeypatch.context() as patch:
        patch.setattr(internals, "log_rows", fail)
        for step in range(5000):
            logger.add_scalar("x", step)
        logger.flush()
        del waiting[:]
        wait_for(lambda: len(waiting) > 1)
    assert max(waiting) <= 1000
    assert wandb_points(wandb_server.runs[0], "x") == [(step, step) for step in range(5000)]


def test_without_resumed_a_new_run_starts(wandb_server):
    for launch in (1, 2):
        with sglog.WandbLogger() as logger:
            logger.add_scalar("x", launch)
    assert [wandb_points(sent, "x") for sent in wandb_server.runs] == [[(0, 1)], [(0, 2)]]


def test_wandb_id_or_a_bare_id_file_names_the_run(wandb_server):
    Path("runs/b").mkdir(parents=True)
    Path("runs/b/wandb_id.given").touch()
    for name, options in {"a": {"wandb_id": "given"}, "b": {"resumed": True}}.items():
        with sglog.WandbLogger(experiment_name=name, **options) as logger:
            logger.add_scalar(name, 1)
    (sent,) = wandb_server.runs
    assert (sent.id, len(sent.history)) == ("given", 2)


def test_a_folder_is_left_with_one_id_file(wandb_server):
    sglog.WandbLogger(wandb_id="ours").close()
    (RUN / "wandb_id.another").touch()
    sglog.WandbLogger(resumed=True).close()
    assert [path.name for path in RUN.glob("wandb_id.*")] == ["wandb_id.ours"]


def test_switching_to_wandb_on_resume_sends_the_history(wandb_server):
    for key in ("tensorboard", "wandb"):
        with sglog.create_logger(key, resumed=True, training_params={key: 1}) as logger:
            logger.add_scalar("x", 1)
    (sent,) = wandb_server.runs
    assert wandb_points(sent, "x") == [(0, 1), (1, 1)]
    assert sent.config == {"tensorboard": 1, "wandb": 1}


def test_each_logger_has_a_run_and_the_first_is_the_global_one(wandb_server, warnings):
    with sglog.WandbLogger(experiment_name="a") as a, sglog.WandbLogger(experiment_name="b") as b:
        assert wandb.run is a.run is not b.run
        a.add_scalar("x", 1)
        b.add_scalar("x", 2)
        wandb_server.wait_for(lambda: wandb_server.runs[0].history)
        wandb.log({"own": 1})
    assert (wandb.run, warnings()) == (None, [])
    assert [wandb_points(sent, "x") for sent in wandb_server.runs] == [[(0, 1)], [(0, 2)]]
    assert any("own" in row for row in wandb_server.runs[0].history)


def test_a_run_that_the_user_opened_is_joined_and_left_open(wandb_server, warnings):
    with wandb.init(project="theirs", id="users") as theirs:
        with sglog.WandbLogger() as logger:
            assert logger.run is theirs
            logger.add_scalar("x", 1)
        theirs.log({"later": 1})
    with sglog.WandbLogger(resumed=True) as logger:
        logger.add_scalar("x", 2)
    (sent,) = wandb_server.runs
    assert (sent.project, wandb_points(sent, "x")) == ("theirs", [(0, 1), (1, 2)])
    assert (len(sent.history), warnings()) == (3, [])


def test_a_sweeps_run_keeps_its_id_and_its_locked_config(wandb_server):
    Path("sweep.yaml").write_text("wandb_version: 1\nlr: {value: 7}\n")
    sweep = {"SWEEP_ID": "s", "RUN_ID": "trial", "PROJECT": "p", "SWEEP_PARAM_PATH": "sweep.yaml"}
    code = "sglog.WandbLogger(training_params={'lr': 1, 'other': 2}).add_scalar('x', 1)"
    run(code, **{f"WANDB_{name}": value for name, value in sweep.items()})
    (sent,) = wandb_server.runs
    assert (sent.id, sent.project, sent.config) == ("trial", "p", {"lr": 7, "other": 2})
    assert (RUN / "wandb_id.trial").exists()


def test_nothing_is_lost_if_the_user_finishes_the_run_first(wandb_server, warnings):
    with sglog.WandbLogger() as logger:
        logger.add_scalar("x", 1)
        wandb.finish()
        assert wandb_points(wandb_server.runs[0], "x") == [(0, 1)]
        logger.add_scalar("x", 2)
    (sent,) = wandb_server.runs
    assert (wandb_points(sent, "x"), sent.state, warnings()) == ([(0, 1), (1, 2)], "finished", [])


def test_api_server_and_entity(wandb_server):
    with WandbServer() as other:
        with sglog.WandbLogger("a/b", api_server=f"{other.url}/", entity="lab", group=3) as logger:
            logger.add_checkpoint("ckpt_latest", {"n": 1})
        shutil.move(RUN / "ckpt_latest.pth", "gone")
        with sglog.WandbLogger(resumed=True, api_server=other.url) as logger:
            assert torch.load(logger.download_remote_ckpt()) == {"n": 1}
        (sent,) = other.runs
    assert (sent.entity, sent.project, sent.attrs["groupName"]) == ("lab", "a-b", "3")
    assert wandb_server.runs == []


def test_save_code(wandb_server):
    Path(".venv").mkdir()
    Path(".venv/library.py").touch()
    path = script("sglog.WandbLogger(save_code=True).close()")
    python(path)
    (artifact,) = [artifact for artifact in wandb_server.artifacts if artifact.type == "code"]
    assert artifact.files == {path.name: path.read_bytes()}


def test_files_go_up_at_upload_and_close(wandb_server):
    for name in ("notes[1]*.txt", "config.yaml"):
        Path(name).write_text(name)
    with sglog.WandbLogger(experiment_name="odd [name]") as logger:
        (sent,) = wandb_server.runs
        logger.add_scalars({"x": 1})
        logger.add_checkpoint("ckpt_latest", {"n": 1})
        logger.add_file("notes[1]*.txt")
        logger.add_file("config.yaml")
        logger.upload()
        wandb_server.wait_for(lambda: {"experiment_logs.txt", "ckpt_latest.pth"} <= set(sent.files))
        logger.add_scalars({"x": 2})
        logger.add_checkpoint("ckpt_latest", {"n": 2})
    folder = Path(logger.local_dir())
    for path in [*folder.glob("events*"), *folder.glob("records*"), folder / "experiment_logs.txt"]:
        assert sent.files[path.name] == path.read_bytes()
    assert load(sent.files["ckpt_latest.pth"]) == {"n": 2}
    assert sent.files["notes[1]*.txt"] == b"notes[1]*.txt"
    assert sent.files["files/config.yaml"] == b"config.yaml"


def test_the_remote_flags_govern_wandb(wandb_server):
    flags = {f"save_{what}_remote": False for what in ("checkpoints", "tensorboard", "logs")}
    with sglog.WandbLogger(**flags) as logger:
        logger.add_scalars({"x": 1})
        logger.add_checkpoint("c", {})
    (sent,) = wandb_server.runs
    assert set(sent.files).isdisjoint(os.listdir(RUN))
    assert wandb_points(sent, "x") == [(0, 1)]


def test_each_checkpoint_is_a_version_of_a_model_artifact(wandb_server):
    with sglog.WandbLogger(save_checkpoint_as_artifact=True) as logger:
        for number, tag in enumerate(["ckpt_latest", "best so far", "ckpt_latest"]):
            logger.add_checkpoint(tag, {"n": number}, number)
    versions = wandb_server.artifacts
    assert [(v.type, v.version, v.metadata["step"]) for v in versions] == [
        ("model", n, n) for n in range(3)
    ]
    assert [load(*version.files.values()) for version in versions] == [{"n": n} for n in range(3)]
    assert "ckpt_latest.pth" not in wandb_server.runs[0].files
    assert os.listdir(RUN / ".sglog/versions") == []


@pytest.mark.parametrize("as_artifact", [False, True])
def test_download_on_an_empty_disk(wandb_server, as_artifact):
    options = {"wandb_id": "known", "save_checkpoint_as_artifact": as_artifact}
    with sglog.WandbLogger(**options) as logger:
        logger.add_checkpoint("ckpt_latest", {"n": 1})
        logger.add_checkpoint("ckpt_best", {"n": 2})
    shutil.rmtree("runs")
    with sglog.WandbLogger(resumed=True, **options) as logger:
        assert torch.load(logger.download_remote_ckpt()) == {"n": 1}
        with pytest.raises(FileNotFoundError, match=r"no absent\.pth"):
            logger.download_remote_ckpt("absent.pth")
    assert [path.name for path in RUN.glob(".sglog-tmp*")] == []


def test_a_rejected_key_raises_before_the_earlier_run_is_touched(wandb_server, monkeypatch):
    sglog.TensorBoardLogger().close()
    earlier = manifest()
    monkeypatch.setenv("WANDB_API_KEY", "1" * 40)
    with pytest.raises(sglog.LoggerError, match="rejected the API key"):
        sglog.WandbLogger()
    assert manifest() == earlier


def test_offline_then_sync(wandb_server, warnings):
    for launch in (1, 2):
        with sglog.WandbLogger(mode="offline", resumed=True, tags=["t"]) as logger:
            logger.add_scalar("x", launch)
    wandb.teardown()
    logs = sorted(RUN.glob("wandb/offline-run-*/*.wandb"), key=os.path.getmtime)
    rows = [[(row["global_step"], row["x"]) for row in wandb_offline.history(log)] for log in logs]
    assert (rows, wandb_server.operations, warnings()) == ([[(0, 1)], [(1, 2)]], [], [])
    for _ in range(2):
        sync(RUN, WANDB_MODE="offline")
    (sent,) = wandb_server.runs
    assert (wandb_points(sent, "x"), sent.attrs["tags"]) == ([(0, 1), (1, 2)], ["t"])


@posix_only
def test_no_key_means_one_warning_and_no_prompt(wandb_server, monkeypatch):
    with monkeypatch.context() as without:
        without.delenv("WANDB_API_KEY")
        shown = on_terminal("sglog.WandbLogger().add_scalar('x', 1)")
        assert shown.count("sglog:") == 1
        assert f"sglog sync {RUN.absolute()}" in shown
        assert "no W&B API key" in sync(RUN, expect=1).stderr
    sync(RUN)
    assert wandb_points(wandb_server.runs[0], "x") == [(0, 1)]


def test_disabled(wandb_server, warnings):
    with sglog.WandbLogger(mode="disabled") as logger:
        logger.add_image("x", torch.ones(2, 2))
        logger.run.log({"x": 1})
    sync(RUN)
    assert (wandb_server.operations, warnings(), len(records())) == ([], [], 1)


def test_a_disabled_launch_forgives_no_debt(wandb_server):
    for mode in ("offline", "disabled"):
        with sglog.WandbLogger(mode=mode, resumed=True, config={"lr": 1}) as logger:
            logger.add_scalar("x", 1)
    sync(RUN)
    (sent,) = wandb_server.runs
    assert (wandb_points(sent, "x"), sent.config) == ([(0, 1), (1, 1)], {"lr": 1})


def test_a_users_run_can_still_be_joined_after_a_logger_failed_to_open(wandb_server, logger):
    with wandb.init() as own:
        with pytest.raises(sglog.LoggerError, match="in use"):
            sglog.WandbLogger()
        with sglog.WandbLogger(experiment_name="other") as joined:
            assert joined.run is own
