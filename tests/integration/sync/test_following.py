"""`sglog sync --follow` on a thread beside its jobs, with a service that notes who sends what."""

import contextlib
import json
import os
import shutil
import signal
import threading
from collections import defaultdict
from pathlib import Path

import pytest
from processes import wait_for
from readers import RUN, manifest
from webhook_server import SECRET, WebhookServer

import sglog
from sglog.cli import death_alerts, following, main
from sglog.sync import job_sync, lease, mirror, worker
from sglog.sync.following import followed_run, follower, turn


class Service:
    def __init__(self):
        self.reachable_by = {"follower"}
        self.rows = defaultdict(list)
        self.senders, self.statuses = [], defaultdict(list)


@sglog.register_logger("walled")
class Walled(sglog.Backend):
    """Has no cursor, so a row that is sent twice shows twice."""

    name = "walled"
    service = None
    who = "job"

    def insist(self):
        self.who = "follower"

    def connect(self):
        if self.who not in self.service.reachable_by:
            raise ConnectionError("no route")

    def open(self, run):
        self.connect()
        self.run_name = run.experiment_name

    def write(self, record):
        self.connect()
        if record.tag == "odd":
            raise ValueError("no such kind")
        if record.kind == "scalar":
            self.service.rows[self.run_name].append(record.step)
            self.service.senders.append(self.who)

    def close(self, status):
        self.connect()
        self.service.statuses[self.run_name].append(status)


@pytest.fixture(autouse=True)
def service(monkeypatch):
    quick = {
        job_sync: {"_TICK": 0.05, "BEAT": 0.1, "_STUCK": 0.1, "_TAKE_BACK": 2},
        followed_run: {"TICK": 0.05, "_TARGETS": 0.1, "_LONGEST_PAUSE": 0.2},
        worker: {"_FIRST_PAUSE": 0.02, "_LONGEST_PAUSE": 0.05},
        follower: {"_SEARCH": 0.1},
        death_alerts: {"_FIRST_PAUSE": 0.02},
        turn: {"TICK": 0.05},
        lease: {"BEAT": 0.1},
    }
    for module, times in quick.items():
        for name, seconds in times.items():
            monkeypatch.setattr(module, f"{name}_SECONDS", seconds)
    monkeypatch.setattr(Walled, "service", Service())
    Path("runs").mkdir()
    return Walled.service


@pytest.fixture
def follow(monkeypatch):
    """A context manager that runs the command, and yields the list of what it reports."""

    @contextlib.contextmanager
    def follow(*arguments):
        events, stops = [], []

        def without_signals(stop):
            stops.append(stop)
            return contextlib.nullcontext([signal.SIGINT])

        monkeypatch.setattr(following, "_stopping_on_signals", without_signals)
        monkeypatch.setattr(following, "_print_line", events.append)
        thread = threading.Thread(target=main, args=[["sync", "--follow", "runs", *arguments]])
        thread.start()
        wait_for(lambda: stops)
        try:
            yield events
        finally:
            stops[0]()
            thread.join()

    return follow


def job(name="experiment", **options):
    return sglog.create_logger("walled", experiment_name=name, **options)


def log(logger, steps):
    for step in steps:
        logger.add_scalar("x", step, step)
    logger.flush()


def said(events, kind):
    return [event.message for event in events if event.kind == kind]


def wait_for_rows(service, count, name="experiment"):
    wait_for(lambda: len(service.rows[name]) >= count)
    assert service.rows[name] == list(range(count))


def test_a_job_that_reaches_its_service_keeps_it(service, follow):
    service.reachable_by.add("job")
    with follow() as events, job() as logger:
        wait_for(lambda: list(RUN.glob(".sglog/leases/*/wanted")))
        log(logger, range(10))
        wait_for_rows(service, 10)
    assert (set(service.senders), events) == ({"job"}, [])
    assert service.statuses["experiment"] == ["finished"]


@pytest.mark.parametrize(
    ("error", "status"),
    [(None, "finished"), (RuntimeError, "failed"), (KeyboardInterrupt, "interrupted")],
)
def test_the_follower_ends_the_run_as_the_job_did(service, follow, warnings, error, status):
    with follow() as events:
        with contextlib.suppress(RuntimeError, KeyboardInterrupt), job() as logger:
            log(logger, range(5))
            wait_for_rows(service, 5)
            log(logger, range(5, 10))
            if error:
                raise error
        assert wait_for(lambda: said(events, "ended")) == [f"{status}, and walled has everything"]
    wait_for_rows(service, 10)
    assert (set(service.senders), service.statuses["experiment"]) == ({"follower"}, [status])
    assert "lacks" not in str(warnings())


def test_the_job_takes_over_from_a_follower_that_has_left(service, follow):
    with job() as logger:
        with follow() as events:
            log(logger, range(5))
            wait_for_rows(service, 5)
            service.reachable_by.add("job")
            log(logger, range(5, 10))
            wait_for_rows(service, 10)
        assert said(events, "left") and not service.statuses
        log(logger, range(10, 15))
        wait_for_rows(service, 15)
    assert service.senders == ["follower"] * 10 + ["job"] * 5
    assert service.statuses["experiment"] == ["finished"]


def test_the_follower_takes_over_in_the_middle_of_a_launch(service, follow):
    service.reachable_by.add("job")
    with follow(), job() as logger:
        log(logger, range(5))
        wait_for_rows(service, 5)
        service.reachable_by.remove("job")
        log(logger, range(5, 10))
        wait_for_rows(service, 10)
    assert service.senders == ["job"] * 5 + ["follower"] * 5


def test_a_job_hands_over_as_soon_as_a_hanging_attempt_ends(service, follow, monkeypatch):
    attempts, time_out, connect = [], threading.Event(), Walled.connect

    def hang_at_the_second(backend):
        attempts.append(backend.who)
        if len(attempts) == 2:
            time_out.wait(60)
        connect(backend)

    monkeypatch.setattr(Walled, "connect", hang_at_the_second)
    asked = []
    step_aside = mirror.Mirror.step_aside
    monkeypatch.setattr(mirror.Mirror, "step_aside", lambda self: asked.append(step_aside(self)))
    with job() as logger:
        log(logger, range(3))
        wait_for(lambda: len(attempts) == 2)
        with follow():
            wait_for(lambda: asked)
            assert not service.rows
            time_out.set()
            wait_for_rows(service, 3)
            assert attempts.count("job") == 2


def test_an_outage_at_the_end_is_sat_out(service, follow, warnings):
    with follow() as events:
        with job() as logger:
            log(logger, range(5))
            wait_for_rows(service, 5)
            service.reachable_by.clear()
            log(logger, range(5, 10))
            wait_for(lambda: f"{RUN.absolute()}: walled is not receiving" in str(warnings()))
        service.reachable_by.add("follower")
        wait_for(lambda: said(events, "ended"))
    wait_for_rows(service, 10)
    assert service.statuses["experiment"] == ["finished"]


def test_a_job_does_not_count_on_a_follower_that_is_silent(warnings):
    job().close()
    (directory,) = RUN.glob(".sglog/leases/*")
    (directory / "9").write_text(json.dumps({"host": "login", "pid": 1, "machine": "login"}))
    with job(resumed=True) as logger:
        log(logger, range(3))
    assert "walled lacks 3 records (it was left to process 1 on login)" in warnings()[-1]


def test_runs_that_are_over_are_caught_up_and_a_broken_one_holds_up_no_other(service, follow):
    names = [f"sweep/{number}" for number in range(follower._MOST_CATCHING_UP + 3)]
    for name in ["broken", *names]:
        with job(name) as logger:
            log(logger, range(3))
            logger.add_text("odd", "text")
    Path("runs/broken/run.json").write_text("{")
    Path("runs/sweep/loop").symlink_to(Path("runs").absolute())
    before = {
        path: path.read_bytes() for path in Path("runs").glob("sweep/?/*.*") if path.is_file()
    }

    with follow() as events:
        wait_for(lambda: len(said(events, "ended")) == len(names) and said(events, "problem"))
    assert set(said(events, "ended")) == {"finished, and walled has everything else"}
    assert ["run.json" in message for message in said(events, "problem")] == [True]
    assert service.rows == {name: [0, 1, 2] for name in names}
    assert before and before == {path: path.read_bytes() for path in before}


def test_a_run_that_is_deleted_is_not_made_again(service, follow):
    service.reachable_by.clear()
    with job() as logger:
        log(logger, range(3))
    with follow() as events:
        wait_for(lambda: said(events, "sending"))
        RUN.rename("deleted")
        wait_for(lambda: "sglog-turn" not in [thread.name for thread in threading.enumerate()])
    assert not RUN.exists() and not service.rows


def test_to_a_folder_with_media_and_checkpoints(follow):
    copy = Path("copies/experiment")
    with follow("--to=./copies") as events:
        with sglog.TensorBoardLogger(upload_interval=0.1) as logger:
            log(logger, range(3))
            logger.add_table("table", [[1]], columns=["a"])
            logger.add_checkpoint("last", {"step": 2})
            wait_for(lambda: (copy / "last.pth").exists() and list(copy.glob("media/**/*.*")))
            assert manifest(copy)["status"] == "running"
            log(logger, range(3, 6))
        wait_for(lambda: said(events, "ended"))
    assert manifest(copy) == manifest()
    assert list(sglog.read_run(copy).scalars("x").steps) == list(range(6))


def test_a_copy_in_storage_under_the_root_is_not_taken_for_a_run(service, follow):
    with job(storage_location="runs/store") as logger:
        log(logger, range(3))
    with follow() as events:
        wait_for(lambda: any(event.destination == "walled" for event in events))
        wait_for(lambda: service.statuses)
    assert {event.folder for event in events} == {RUN.absolute()}
    assert service.rows == {"experiment": [0, 1, 2]}


def test_a_plain_sync_does_not_send_beside_a_follower(service, command):
    with job() as logger:
        log(logger, range(3))
    held = lease.Lease(RUN, "walled")
    assert held.acquire([])
    assert "is sending to walled" in command("sync", RUN, "--timeout=0.2", expect=1).err
    assert not service.rows
    held.release()
    command("sync", RUN)
    wait_for_rows(service, 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "nowhere is not a folder"),
        (["runs", "--timeout=1"], "at least 6 seconds"),
        (["runs", "--to=wnadb"], "wandb"),
    ],
)
def test_bad_input(command, arguments, message):
    assert message in command("sync", "--follow", *arguments, expect=2).err


def test_a_recent_death_reaches_the_webhook_once_through_an_outage(follow, monkeypatch):
    def kill(name):
        with sglog.TensorBoardLogger(experiment_name=name, alert_webhook=False) as logger:
            log(logger, range(3))
            shutil.copytree(f"runs/{name}", "copy")
        shutil.rmtree(f"runs/{name}")
        return Path("copy").rename(f"runs/{name}")

    for path in kill("long ago").rglob("*"):
        os.utime(path, (1e9, 1e9))
    kill("first")
    with WebhookServer() as hook:
        hook.answers = [503, 429]
        monkeypatch.setenv("SGLOG_ALERT_WEBHOOK", hook.url)
        with follow() as events:
            wait_for(lambda: hook.messages and len(said(events, "died")) == 2)
        (problem,) = said(events, "problem")
        assert "503" in problem and SECRET not in problem
        with follow() as events:
            wait_for(lambda: len(said(events, "died")) == 2)
            kill("second")
            wait_for(lambda: hook.messages[1:])
    first, second = (message["text"] for message in hook.messages)
    assert "/first] ERROR: The job died" in first and "/second]" in second
    assert "died without closing the run" in first
