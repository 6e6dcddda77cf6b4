"""Outages, refusals and kills, and what users do to a task while its run goes on."""

import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from following import Cluster
from processes import kill_with_children, posix_only, start, wait_for
from readers import RUN

import sglog

CURVE = [(step, step / 2) for step in range(30)]


@pytest.fixture
def quick_heartbeat(monkeypatch):
    for module in ("backend", "sender"):
        monkeypatch.setattr(f"sglog.backends.clearml.{module}.HEARTBEAT_SECONDS", 0.2)


def log(logger, part):
    for step, value in CURVE[10 * part : 10 * part + 10]:
        logger.add_scalar("loss", value, step)
    logger.add_image("image", np.full((3, 4, 4), part, np.uint8), global_step=part)
    logger.alert(f"Part {part}", level="info")
    logger.add_checkpoint("last", {"part": part})
    logger.flush()


def assert_whole(task):
    assert task.points("loss") == CURVE
    assert len({data for _, data in task.samples("image")}) == len(task.samples("image")) == 3
    assert task.console == [("info", f"INFO: Part {part}") for part in range(3)]
    assert task.artifact("last.pth") == (RUN / "last.pth").read_bytes()
    assert task["status"] == "completed"


@pytest.mark.parametrize(("outage", "from_the_start"), [("refuse", True), ("503", False)])
def test_an_outage_is_caught_up(outage, from_the_start, server, warnings):
    server.api.set_outage(outage if from_the_start else None)
    with sglog.ClearMLLogger() as logger:
        log(logger, 0)
        server.api.set_outage(outage)
        log(logger, 1)
        wait_for(lambda: any("clearml is not receiving" in text for text in warnings()))
        server.api.set_outage(None)
        log(logger, 2)
    assert_whole(server.task)


def test_a_request_whose_answer_is_lost_counts_once(server):
    seen = set()

    def lose_first(endpoint, body):
        key = "alert" if b'"log"' in body else endpoint
        if key in {"tasks.create", "alert"} - seen:
            return seen.add(key) or 504

    server.lose_answer = lose_first
    with sglog.ClearMLLogger() as logger:
        wait_for(lambda: logger.clearml_id)
        for part in range(3):
            log(logger, part)
    assert len(seen) == 2
    assert_whole(server.task)


def test_numbers_outlive_the_file_server_and_close_gives_up(server, command, warnings):
    server.refuse = lambda endpoint, body: 500 if endpoint == "upload" else None
    with sglog.ClearMLLogger(close_timeout=2) as logger:
        for part in range(3):
            log(logger, part)
            wait_for(lambda part=part: len(server.task.points("loss")) == 10 * part + 10)
    assert "sglog sync" in warnings()[-1] and not server.files
    server.refuse = lambda endpoint, body: None
    command("sync", RUN)
    assert_whole(server.task)


def test_what_is_refused_is_named_and_holds_up_nothing(server, warnings):
    def refuse(endpoint, body):
        if endpoint == "upload":
            return 413 if any("large" in name for name in body) else None
        return 400 if b"poison" in body else None

    server.refuse = refuse
    with sglog.ClearMLLogger() as logger:
        logger.add_scalar("poison", 1, 0)
        logger.add_config("hyper", {"poison": 1})
        logger.add_checkpoint("large", {})
        for part in range(3):
            log(logger, part)
    assert_whole(server.task)
    for what in ("a value of 'poison'", "the config", "file 'large.pth'"):
        assert any(what in text for text in warnings())


@pytest.mark.parametrize("change", ["reset", "deleted", "published", "stopped"])
def test_a_task_that_is_changed_under_the_run(change, server, warnings):
    with sglog.ClearMLLogger() as logger:
        log(logger, 0)
        first = server.task
        wait_for(lambda: first.samples("image") and "last.pth" in first.artifacts)
        with server.lock:
            if change == "reset":
                first.reset()
            elif change == "deleted":
                server.tasks.clear()
            else:
                first["status"] = change
        log(logger, 1)
        log(logger, 2)
    (id_file,) = RUN.glob("clearml_id.*")
    assert_whole(task := server.tasks[id_file.suffix[1:]])
    moved = [text for text in warnings() if "the whole run goes to" in text]
    assert (task is not first) == len(moved) == (change in ("deleted", "published"))
    assert change != "published" or first["status"] == "published"


def test_an_idle_run_gives_signs_of_life(server, quick_heartbeat):
    with sglog.ClearMLLogger():
        wait_for(lambda: server.requests.count("tasks.edit") >= 3)
        server.task["status"] = "stopped"
        wait_for(lambda: server.task["status"] == "in_progress")


def test_a_flush_costs_one_request_and_a_resume_sends_nothing_again(server, monkeypatch):
    monkeypatch.setattr("sglog.backends.clearml.sender.HEARTBEAT_SECONDS", 3600)
    with sglog.ClearMLLogger(upload_interval=None) as logger:
        log(logger, 0)
        wait_for(lambda: server.task.samples("image") and "last.pth" in server.task.artifacts)
        server.requests.clear()
        logger.add_scalars({"a": 1, "b": 2})
        logger.flush()
        wait_for(lambda: server.task.points("b"))
        assert server.requests == ["events.add_batch"]
    server.requests.clear()
    server.files.clear()
    sglog.ClearMLLogger(resumed=True).close()
    assert "events.add_batch" not in server.requests
    assert not [name for name in server.files if name.endswith((".png", ".pth"))]


def test_a_stale_copy_of_the_folder_leaves_the_task_alone(server, command):
    with sglog.ClearMLLogger() as logger:
        log(logger, 0)
        shutil.copytree(RUN, "stale", ignore=shutil.ignore_patterns("lock", ".tmp*", "heartbeat*"))
        log(logger, 1)
        log(logger, 2)
    assert "another folder" in command("sync", "stale", expect=1).err
    assert_whole(server.task)


def test_a_download_that_is_cut_short_leaves_no_file(server):
    with sglog.ClearMLLogger() as logger:
        logger.add_checkpoint("last", {"weights": torch.ones(500_000)})
    (RUN / "last.pth").unlink()
    with sglog.ClearMLLogger(resumed=True) as logger:
        server.file_server.cut_after = server.file_server.sent + 500_000
        with pytest.raises(sglog.LoggerError):
            logger.download_remote_ckpt("last.pth")
        assert not (RUN / "last.pth").exists()
        assert torch.load(logger.download_remote_ckpt("last.pth"))["weights"].sum() == 500_000


@posix_only
def test_a_killed_job_resumes_with_nothing_twice(server):
    code = """
        logger = sglog.ClearMLLogger()
        logger.alert("Begun")
        print("ready")
        for step in range(10**6):
            logger.add_scalar("x", step, step)
            time.sleep(0.005)
    """
    with start(code) as job:
        wait_for(lambda: server.task.console and len(server.task.points("x")) > 20)
        kill_with_children(job)
    sglog.ClearMLLogger(resumed=True).close()
    steps = [step for step, _ in server.task.points("x")]
    assert steps == sglog.read_run(RUN).scalars("x").steps.tolist()
    assert server.task.console == [("warning", "WARNING: Begun")]


@posix_only
def test_a_follower_serves_an_offline_job_and_survives_its_own_kill(server):
    Path("runs").mkdir()
    with Cluster() as cluster:
        follower = cluster.follower("runs")
        job = cluster.job("ClearMLLogger()", CLEARML_OFFLINE_MODE="1")
        job.do("log(range(10)); logger.add_checkpoint('last', {}); logger.alert('Half')")
        task = wait_for(lambda: server.tasks and server.task, timeout=120)
        wait_for(lambda: len(task.points("x")) == 10 and task.artifacts and task.console)
        assert task["status"] == "in_progress"
        cluster.kill(follower)
        follower = cluster.follower("runs")
        assert job.end("log(range(10, 20)); logger.add_summary({'best': 1}); logger.close()") == 0
        follower.wait_for("ended", destination="clearml")
        follower.stop(signal.SIGTERM)
    assert server.task.points("x") == [(step, step) for step in range(20)]
    assert (task["status"], task.single_values, len(task.console)) == ("completed", {"best": 1}, 1)
