"""Outages, refusals and kills: nothing is lost, nothing comes twice, and training goes on."""

import contextlib
import os
import shutil
import signal
import sqlite3
from pathlib import Path

import numpy as np
import pytest
from following import Cluster
from processes import posix_only, start, wait_for
from readers import RUN, points
from trackio_server import Held

import sglog
from sglog.backends.trackio.server import ServerStore

CURVE = [(step, step / 2) for step in range(30)]


def log(logger, part):
    for step, value in CURVE[10 * part : 10 * part + 10]:
        logger.add_scalar("loss", value, step)
    logger.add_image("image", np.full((3, 4, 4), part, np.uint8), global_step=part)
    logger.flush()


def assert_whole(held):
    assert held.points("loss") == CURVE
    pictures = [held.place.media(value["file_path"]) for _, value in held.points("image")]
    assert len(pictures) == len(set(pictures)) == 3


def refuse_above(size):
    return lambda request: (413,) if int(request.headers.get("content-length", 0)) > size else None


@pytest.mark.parametrize(("outage", "from_the_start"), [("refuse", True), ("401", False)])
def test_an_outage_is_caught_up(outage, from_the_start, server, proxy, warnings):
    proxy.set_outage(outage if from_the_start else None)
    with sglog.TrackioLogger() as logger:
        log(logger, 0)
        proxy.set_outage(outage)
        log(logger, 1)
        wait_for(warnings)
        proxy.set_outage(None)
        log(logger, 2)
    assert_whole(Held(server))
    assert ["sglog sync" in warning for warning in warnings()] == [True]


def test_a_database_error_in_the_middle_of_a_backlog_skips_nothing(local, monkeypatch, command):
    from trackio import fragments

    failures, insert = iter(range(6)), fragments.import_records

    def fail_for_a_while(entries):
        if len(entries) > 1 and next(failures, None) is not None:
            raise sqlite3.OperationalError("database is locked")
        insert(entries)

    monkeypatch.setattr(fragments, "import_records", fail_for_a_while)
    monkeypatch.setattr("sglog.backends.rows._MAX_WEIGHT", 4)
    monkeypatch.setattr("sglog.sync.worker._LONGEST_PAUSE_AT_CLOSE_SECONDS", 0.01)
    with sglog.TensorBoardLogger() as logger:
        for part in range(3):
            log(logger, part)
    command("sync", RUN, "--to", "trackio")
    assert_whole(Held(local))
    assert next(failures, None) is None


def test_a_row_whose_answer_was_lost_neither_repeats_nor_grows(server, monkeypatch, warnings):
    send = ServerStore.log

    def lose_the_answer(self, rows):
        send(self, rows)
        if len(rows) > 1 and not any("late" in row["metrics"] for row in rows):
            raise TimeoutError

    monkeypatch.setattr(ServerStore, "log", lose_the_answer)
    with sglog.TrackioLogger() as logger:
        logger.add_scalar("early", 1, 0)
        wait_for(lambda: logger.flush() or warnings())
        logger.add_scalar("late", 2, 0)
    assert [values for *_, values in Held(server).rows()] == [{"early": 1}, {"late": 2}]


def test_a_database_that_goes_back_in_time_is_filled_up_again(local):
    """As a Space does when it restarts from its last upload."""
    with sglog.TrackioLogger("restored") as logger:
        held = Held(local, project="restored")
        logger.add_scalar("early", 1, 0)
        wait_for(lambda: logger.flush() or held.points("early"))
        with (
            contextlib.closing(
                sqlite3.connect(Path(os.environ["TRACKIO_DIR"], "restored.db"))
            ) as db,
            contextlib.closing(sqlite3.connect(":memory:")) as backup,
        ):
            db.backup(backup)
            logger.add_scalar("late", 2, 0)
            wait_for(lambda: logger.flush() or held.points("late"))
            backup.backup(db)
        logger.add_scalar("last", 3, 1)
    assert [row for *_, row in held.rows()] == [{"early": 1}, {"late": 2}, {"last": 3}]


def test_a_run_that_is_deleted_just_before_a_batch_is_sent_again(server, monkeypatch):
    send, deletions = ServerStore.log, []

    def delete_first(self, rows):
        if not deletions and any(row["step"] == 10 for row in rows):
            deletions.append(held.call("delete_run", run_id=held.id))
        send(self, rows)

    monkeypatch.setattr(ServerStore, "log", delete_first)
    with sglog.TrackioLogger() as logger:
        held = Held(server)
        log(logger, 0)
        wait_for(lambda: held.points("image"))
        log(logger, 1)
        log(logger, 2)
    assert deletions == [True] and sorted(held.points("loss")) == CURVE


def test_rows_outlive_failing_uploads_and_sync_sends_only_the_files(server, proxy, command):
    with sglog.TrackioLogger() as logger:
        log(logger, 0)
    held = Held(server)
    proxy.refuse = lambda request: (503,) if request.path == "/api/upload" else None
    with sglog.TrackioLogger(resumed=True, close_timeout=0.2) as logger:
        logger.add_checkpoint("best", {})
        log(logger, 1)
        log(logger, 2)
        wait_for(lambda: len(held.points("image")) == 3)
    assert held.points("loss") == CURVE and held.files() == []
    proxy.refuse, proxy.requests = lambda request: None, []
    shutil.rmtree(RUN / ".sglog/mirrors")
    command("sync", RUN, "--to", "trackio")
    assert_whole(held)
    assert held.files() == ["best.pth"]
    assert sum(request.path == "/api/upload" for request in proxy.requests) == 3


def test_what_is_too_large_is_named_and_replaces_nothing(server, proxy, warnings):
    proxy.refuse = refuse_above(5000)
    with sglog.TrackioLogger(keep_last=1) as logger:
        logger.add_checkpoint(None, {}, 0)
        held = Held(server)
        wait_for(lambda: logger.flush() or held.files())
        logger.add_checkpoint(None, {"weights": "x" * 9000}, 1)
        logger.add_table("large", [["x" * 9000]])
        for part in range(3):
            log(logger, part)
    assert_whole(held)
    assert held.files() == ["ckpt_0.pth"]
    assert sorted(warning.split(" (")[0].split(" take ")[1] for warning in warnings()) == [
        "file 'ckpt_1.pth'",
        "the row with large",
    ]


def test_a_proxy_that_refuses_every_batch_is_an_outage(server, proxy, warnings):
    with sglog.TrackioLogger() as logger:
        proxy.refuse = refuse_above(100)
        log(logger, 0)
        wait_for(warnings)
        proxy.refuse = lambda request: None
        log(logger, 1)
        log(logger, 2)
    assert_whole(Held(server))


@posix_only
def test_a_killed_job_is_synced_and_resumed_without_a_duplicate(server, command):
    code = """
        logger = sglog.TrackioLogger()
        print("ready")
        for step in range(10**6):
            logger.add_scalar("a", step, step)
            time.sleep(0.005)
            logger.add_scalar("b", -step, step)
    """
    with start(code):
        held = Held(server)
        wait_for(lambda: held.points("a"))
    assert held.config["sglog/status"] == "running"
    shutil.rmtree(RUN / ".sglog/mirrors")
    command("sync", RUN, "--to", "trackio")
    assert held.config["sglog/status"] == "interrupted"
    with sglog.TrackioLogger(resumed=True) as logger:
        logger.add_scalar("a", 0.5, 10**6)
    assert (held.points("a"), held.points("b")) == (points("a"), points("b"))


@posix_only
def test_a_follower_serves_a_job_that_is_cut_off_and_survives_its_own_kill(server, closed_url):
    Path("runs").mkdir()
    with Cluster() as cluster:
        follower = cluster.follower("runs")
        job = cluster.job("TrackioLogger()", http_proxy=closed_url, no_proxy="", NO_PROXY="")
        job.do("log(range(10)); logger.add_checkpoint('last', {}); logger.alert('Half')")
        held = Held(server)
        wait_for(lambda: len(held.points("x")) == 10 and held.files() and held.alerts, timeout=120)
        assert held.config["sglog/status"] == "running"
        cluster.kill(follower)
        follower = cluster.follower("runs")
        assert job.end("log(range(10, 20)); logger.add_summary({'best': 1}); logger.close()") == 0
        follower.wait_for("ended", destination="trackio")
        follower.stop(signal.SIGTERM)
    assert held.points("x") == [(step, step) for step in range(20)]
    assert (held.files(), len(held.alerts)) == (["last.pth"], 1)
    assert (held.config["sglog/status"], held.config["sglog/summary"]) == ("finished", {"best": 1})
