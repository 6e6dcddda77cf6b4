"""Which run and project a logger writes to, and what arrives there."""

import contextlib
import math
import os
import pickle
import shutil
import sqlite3
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
import trackio
from processes import run, wait_for
from readers import RUN, manifest, points, records, wandb_points
from samples import sample
from trackio import fragments
from trackio_server import Held

import sglog

PIXELS = np.zeros((4, 3, 8, 8), np.uint8)


def test_the_first_sample_is_quiet_and_leaves_the_users_own_run_alone(local):
    code = f"""
        import contextlib, io, psutil, trackio, webbrowser
        webbrowser.open = None
        with contextlib.redirect_stdout(io.StringIO()):
            own = trackio.init("vision", "resnet18", auto_log_cpu=False, auto_log_gpu=False)
        exec({sample("trackio.md", "TrackioLogger(")!r})
        assert not psutil.Process().net_connections()
        trackio.log({{"own": 1}})
        with contextlib.redirect_stdout(io.StringIO()):
            trackio.finish()
        print(own.id, end="")
    """
    result = run(code)
    held = Held(local, "runs/resnet18", "vision")
    assert result.stderr == ""
    assert held.points("train/loss") == [(step, 1 / (step + 1)) for step in range(100)]
    assert held.points("own") == []
    assert held.call("get_metrics_for_run", run_id=result.stdout) == ["own"]
    assert (held.config["lr"], held.config["_Group"]) == (0.1, "baselines")


def test_a_step_is_one_row_with_the_time_of_its_call(local, command):
    with sglog.TensorBoardLogger() as logger:
        logger.log({"a": 1, "b": math.nan, "c": -math.inf}, 7)
        logger.add_scalar("a", 2, sglog.EpochNumber(7))
    command("sync", RUN, "--to", "trackio")
    held, (*_, by_epoch) = Held(local), records(kind="scalar")
    first, second = held.rows()
    assert first[::2] == (7, {"a": 1, "b": "NaN", "c": "-Infinity"})
    assert second[::2] == (7, {by_epoch["name"]: 2})
    assert datetime.fromisoformat(second[1]).timestamp() == pytest.approx(
        by_epoch["time"], abs=1e-3
    )
    assert held.config["_sglog"]["axes"] == {by_epoch["name"]: "epoch"}
    assert math.isnan(held.call("get_logs", run_id=held.id)[-2]["b"])
    assert held.config["sglog/status"] == "finished"


def test_reserved_names_and_awkward_values_arrive(place):
    Path("mine").write_text("private")
    like_an_upload = {"path": "mine", "meta": {"_type": "gradio.FileData"}}
    config = {"_Group": 1, "sglog/status": 2, "seed": 2**70, "data": like_an_upload}
    with sglog.TrackioLogger(strict=True) as logger:
        logger.log({"step": 1, "__step": 2, "run_id": 3, "a\\b": 4, "a%5Cb": 6}, 5)
        logger.add_config("hyper", config)
        logger.add_table("table", {"path": ["mine"], "meta": ["x"], "n": [-(2**70)]}, 5)
    held = Held(place)
    logged = {
        key: value for row in held.call("get_logs", run_id=held.id) for key, value in row.items()
    }
    assert [logged[key] for key in ("step", "__step", "____step", "__run_id")] == [5, 1, 2, 3]
    assert (logged["__a%5Cb"], logged["a%5Cb"]) == (4, 6)
    assert logged["table"]["_value"] == [{"path": "mine", "meta": "x", "n": str(-(2**70))}]
    kept = ("config/_Group", "_Group", "config/sglog/status", "sglog/status", "seed", "data")
    assert [held.config[key] for key in kept] == [
        1,
        None,
        2,
        "finished",
        str(2**70),
        like_an_upload,
    ]


def test_each_kind_has_the_form_that_trackio_gives_it(local):
    with sglog.TrackioLogger(strict=True) as logger:
        logger.add_image("image", sglog.Image(PIXELS[0], caption="<b>"))
        logger.add_video("gif", PIXELS)
        logger.add_video("mp4", PIXELS, format="mp4")
        logger.add_text("report", "# Title", markdown=True)
        logger.add_histogram("bins", np.array([0, 1, 1, math.nan]), 2)
        logger.add_table("table", [[sglog.Image(PIXELS[0])]], columns=["cell"])
        logger.add_embedding("vectors", [[0, 1], [1, 0]])
    held = Held(local)
    values = {key: value for *_, row in held.rows() for key, value in row.items()}
    assert values["report"] == trackio.Markdown("# Title")._to_dict()
    assert values["bins"] == trackio.Histogram([0, 1, 1], num_bins=2)._to_dict()
    assert values["bins/non_finite"] == 1
    assert values["image"]["caption"] == "<b>"
    for value, cls, start in [
        (values["table"]["_value"][0]["cell"], trackio.Image, b"PNG"),
        (values["gif"], trackio.Image, b"GIF"),
        (values["mp4"], trackio.Video, b"ftyp"),
    ]:
        assert value["_type"] == cls.TYPE and start in local.media(value["file_path"])[:8]
    assert held.files() == [records(kind="embedding")[0]["path"]]


def test_alerts_and_the_summary_arrive_once_across_a_resume(place):
    with sglog.TrackioLogger() as logger:
        logger.alert("Slow", "<b>text</b>")
        logger.add_summary({"accuracy": 0.5, "note": "first"})
    shutil.rmtree(RUN / ".sglog/mirrors")
    with pytest.raises(ZeroDivisionError), sglog.TrackioLogger(resumed=True) as logger:
        logger.alert("Back", level="info")
        logger.add_summary({"accuracy": 0.75})
        raise ZeroDivisionError
    held = Held(place)
    alerts = sorted(held.alerts, key=lambda alert: alert["timestamp"])
    assert [(a["title"], a["text"], a["level"]) for a in alerts[:2]] == [
        ("Slow", "<b>text</b>", trackio.AlertLevel.WARN),
        ("Back", "", trackio.AlertLevel.INFO),
    ]
    assert [alert["title"] for alert in alerts] == [a.title for a in sglog.read_run(RUN).alerts]
    assert held.config["sglog/summary"] == {"accuracy": 0.75, "note": "first"}
    assert held.config["sglog/status"] == "failed"


@pytest.mark.parametrize("name", ["recommender_system", "registry-x", "é" * 150, "../my.model é"])
def test_any_project_name_works(name, local, warnings):
    with sglog.TrackioLogger(name) as logger:
        logger.add_image("image", PIXELS[0])
        logger.add_checkpoint("best", {})
    (project,) = [p for p in local.call("get_all_projects") if Held(local, project=p).config]
    held = Held(local, project=project)
    assert held.files() == ["best.pth"] and local.media(held.points("image")[0][1]["file_path"])
    assert [project in warning for warning in warnings()] == (
        [] if project == "mymodelé" else [True]
    )
    assert (project == "mymodelé") == name.startswith("../")


def test_a_project_without_run_ids_is_named(place):
    folder = Path(place.call("get_settings")["media_dir"]).parent
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.closing(sqlite3.connect(folder / "old.db")) as db:
        db.execute("CREATE TABLE metrics (timestamp, run_name, step, metrics, log_id)")
        db.execute("CREATE TABLE configs (run_name, config, created_at)")
    try:
        with pytest.raises(sglog.LoggerError, match="Choose another project_name"):
            sglog.TrackioLogger("old")
    finally:
        (folder / "old.db").rename(folder / "old.gone")


def test_a_fork_is_a_run_of_its_own(local, command):
    with sglog.TrackioLogger() as logger:
        logger.add_scalar("loss", 0, 0)
        logger.add_checkpoint("best", {}, 0)
        logger.add_scalar("loss", 1, 1)
    command("fork", RUN, "runs/child", "--at", "best")
    with sglog.TrackioLogger(experiment_name="child", resumed=True) as logger:
        logger.add_scalar("loss", 2, 1)
    assert Held(local).points("loss") == [(0, 0), (1, 1)]
    child = Held(local, "runs/child")
    assert (child.points("loss"), child.files()) == ([(0, 0), (1, 2)], ["best.pth"])


def test_a_renamed_run_goes_on_and_a_deleted_one_is_sent_again(server):
    with sglog.TrackioLogger() as logger:
        logger.add_scalar("loss", 0, 0)
        logger.add_image("image", PIXELS[0])
        logger.add_checkpoint("best", {})
        held = Held(server)
        wait_for(lambda: logger.flush() or held.files())
        held.call("delete_run", run_id=held.id)
        logger.add_scalar("loss", 1, 1)
    held.call("rename_run", old_name="experiment", new_name="keeper", run_id=held.id)
    with sglog.TrackioLogger(resumed=True) as logger:
        logger.add_scalar("loss", 2, 2)
    assert held.points("loss") == [(0, 0), (1, 1), (2, 2)]
    assert server.media(held.points("image")[0][1]["file_path"]) and held.files() == ["best.pth"]
    assert [r["name"] for r in held.call("get_runs_for_project") if r["id"] == held.id] == [
        "keeper"
    ]


def test_the_id_file_says_which_run_is_continued(local):
    own = trackio.init("sglog", "own", config={"old": 1}, auto_log_cpu=False, auto_log_gpu=False)
    own.log({"loss": 0})
    trackio.finish()
    sglog.TensorBoardLogger().close()
    (RUN / f"trackio_id.{own.id}").touch()
    with sglog.TrackioLogger(resumed=True) as logger:
        logger.add_scalar("loss", 1, 1)
    held = Held(local)
    assert (held.id, held.config["old"], held.points("loss")) == (own.id, 1, [(0, 0), (1, 1)])


def test_a_run_goes_on_from_storage_but_a_stale_folder_is_not_synced(local, command):
    with sglog.TrackioLogger(storage_location="store") as logger:
        logger.add_scalar("loss", 0, 0)
    RUN.rename("stale")
    with sglog.TrackioLogger(storage_location="store", resumed=True) as logger:
        logger.add_scalar("loss", 1, 1)
    assert Held(local).points("loss") == [(0, 0), (1, 1)]
    shutil.rmtree("stale/.sglog/mirrors")
    assert "another folder" in command("sync", "stale", "--to", "trackio", expect=1).err


def test_the_artifact_follows_retention_and_frees_what_it_replaces(local):
    Path("notes").mkdir()
    Path("notes/a é.txt").write_text("a")
    with sglog.TrackioLogger("retention", keep_last=1, strict=True) as logger:
        logger.add_file("notes")
        for step in range(3):
            logger.add_checkpoint(None, {"step": step}, step)
            held = Held(local, project="retention")
            wait_for(lambda: logger.flush() or f"ckpt_{step}.pth" in held.files())  # noqa: B023
    assert [name for name in held.files() if not name.startswith(".sglog")] == [
        "ckpt_2.pth",
        "notes/a é.txt",
    ]
    blobs = Path(os.environ["TRACKIO_DIR"], "artifacts/retention").rglob("*")
    assert sum(path.is_file() for path in blobs) == len(held.files())
    shutil.rmtree(RUN / "notes")
    with sglog.TrackioLogger("retention", resumed=True) as logger:
        logger.download_remote_ckpt("notes")
    assert (RUN / "notes/a é.txt").read_text() == "a"


def test_a_damaged_copy_of_a_checkpoint_is_not_taken(local):
    with sglog.TrackioLogger("damaged") as logger:
        logger.add_checkpoint("best", {})
    (RUN / "best.pth").unlink()
    (blob,) = Path(os.environ["TRACKIO_DIR"], "artifacts/damaged").glob("blobs/*/*/*")
    blob.write_bytes(blob.read_bytes()[:-1])
    is_refused = pytest.raises(sglog.LoggerError, match=r"copy of best\.pth is damaged")
    with sglog.TrackioLogger("damaged", resumed=True) as logger, is_refused:
        logger.download_remote_ckpt("best.pth")


def test_on_a_network_file_system_rows_go_through_the_inbox(local, monkeypatch, capsys, warnings):
    monkeypatch.setattr("trackio.utils._filesystem_type_for_path", lambda path: "nfs4")
    for step in range(2):
        with sglog.TrackioLogger("cluster", resumed=True) as logger:
            logger.add_scalar("loss", step, 0)
            logger.add_scalar(f"only {step}", step, 0)
            logger.alert(f"launch {step}")
            logger.add_checkpoint("best", {})
        shutil.rmtree(RUN / ".sglog/mirrors")
    assert "cluster" not in local.call("get_all_projects") and capsys.readouterr().out == ""
    assert sum("checkpoints and files" in warning for warning in warnings()) == 2
    fragments.import_inbox_dir()
    held = Held(local, project="cluster")
    assert held.points("loss") == [(0, 0), (0, 1)] and held.points("only 0") == [(0, 0)]
    assert len(held.alerts) == 2 and held.config["sglog/status"] == "finished"


def test_it_combines_with_another_backend(server, proxy, wandb_server, warnings):
    with sglog.create_logger(["wandb", "trackio"]) as logger:
        logger.add_scalar("loss", 0.5, 3)
    (other,) = wandb_server.runs
    assert Held(server).points("loss") == wandb_points(other, "loss") == points("loss")
    assert warnings() == []


def test_a_pickled_logger_resumes_the_run(server):
    with sglog.TrackioLogger(group="g") as logger:
        logger.add_scalar("loss", 0, 0)
        Path("logger.pickle").write_bytes(pickle.dumps(logger))
    run("import pickle; pickle.load(open('logger.pickle', 'rb')).add_scalar('loss', 1, 1)")
    held = Held(server)
    assert held.id == manifest()["id"] and held.points("loss") == [(0, 0), (1, 1)]
    assert held.config["_Group"] == "g"


def test_the_tutorials_last_step(local, shell):
    Path("train.py").write_text(sample("tutorial.md", "import argparse"))
    shell("python train.py first\npython train.py second --lr 1.0")
    shell(sample("tutorial.md", "--logger trackio") + sample("tutorial.md", "--to trackio"))
    for folder in ("runs/first", "runs/second", "runs/third"):
        assert Held(local, folder).points("valid/accuracy") == points("valid/accuracy", folder)
        assert len(points("valid/accuracy", folder)) == 5
