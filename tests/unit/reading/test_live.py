"""Following a run: what each look gives, and what it costs."""

import json
import math
import os
import shutil
import time
import types

import pytest
from cli_runs import job_elsewhere
from hypothesis import given, settings
from hypothesis import strategies as st
from readers import RUN
from torch.utils.tensorboard import SummaryWriter

import sglog
from sglog import EpochNumber
from sglog.cli import main
from sglog.format import Manifest, heartbeat, journal, layout, scanner
from sglog.reading import identity, live
from sglog.reading.live import LiveRun


def values(snapshot):
    return {name: curve.values.tolist() for name, curve in snapshot.curves.items()}


def append(*points, segment=2**50, axis="global_step"):
    """Add points of a step, a time and a value to the journal, as a launch would."""
    RUN.mkdir(parents=True, exist_ok=True)
    with (RUN / f"records.{segment:013d}.jsonl").open("a") as file:
        for step, at, value in points:
            record = {"kind": "scalar", "tag": axis, "axis": axis, "step": step, "time": at}
            print(json.dumps({**record, "value": value}, separators=(",", ":")), file=file)


def test_a_run_that_appears_is_resumed_rewound_replaced_and_deleted():
    followed = LiveRun(str(RUN))
    assert followed.look().status == "waiting"
    with sglog.TensorBoardLogger() as logger:
        for step in range(4):
            logger.add_scalars({"loss": step, "valid": step}, step)
        logger.alert("first")
        logger.flush()
        first = followed.look()
        assert (first.status, values(first)["loss"]) == ("running", [0, 1, 2, 3])
    with sglog.TensorBoardLogger(resumed=True) as logger:
        logger.add_scalar("loss", 9, 2)
        logger.add_summary({"result": math.inf})
    second = followed.look()
    assert (second.status, second.launches, values(second)["loss"]) == ("finished", 2, [0, 1, 9])
    assert second.progress["global_step"].step == 2  # although `valid` had come further
    assert second.curves["valid"] is first.curves["valid"]
    assert ([alert.title for alert in second.alerts], second.summary) == (
        ["first"],
        {"result": math.inf},
    )
    with sglog.TensorBoardLogger() as logger:
        logger.add_scalar("other", 5)
    third = followed.look()
    assert third.run_id != first.run_id and (values(third), third.alerts) == ({"other": [5]}, ())
    shutil.rmtree(RUN)
    assert followed.look().status == "waiting"


def test_a_long_run_is_read_from_its_end_and_then_only_what_is_new(monkeypatch):
    monkeypatch.setattr(journal, "SEGMENT_BYTES", 20_000)
    monkeypatch.setattr(live, "_FIRST_LOOK_BYTES", 40_000)
    sizes, blocks = [], scanner._blocks

    def counted(*arguments):
        for block in blocks(*arguments):
            sizes.append(len(block.data))
            yield block

    with sglog.TensorBoardLogger() as logger:
        logger.add_scalar("early", 7, EpochNumber(3))
        logger.add_scalar("loss", 8, EpochNumber(3))  # a tag on two axes
        logger.alert("early")
        for step in range(10_000):
            logger.add_scalar("loss", step, step)
            if step % 200 == 0:
                logger.flush()
        logger.flush()
        monkeypatch.setattr(scanner, "_blocks", counted)
        followed = LiveRun(str(RUN))
        first = followed.look()
        assert sum(sizes) < sum(path.stat().st_size for path in RUN.glob("records.*")) / 8
        assert values(first)["early"] == [7] and values(first)["loss (global_step)"][-1] == 9999
        assert [alert.title for alert in first.alerts] == ["early"]
        assert (first.progress["epoch"].step, first.progress["epoch"].per_second) == (3, None)
        sizes.clear()
        followed.look()
        assert sizes == []
        logger.add_scalar("loss", -1, 10_000)
        logger.flush()
        assert values(followed.look())["loss (global_step)"][-2:] == [9999, -1]
        assert sum(sizes) < 150


@settings(max_examples=30)
@given(st.lists(st.tuples(st.lists(st.integers(0, 20), max_size=6), st.booleans()), max_size=6))
def test_looks_add_up_to_what_read_run_gives(batches):
    shutil.rmtree(RUN, ignore_errors=True)
    append((0, 1, -1), segment=(segment := 1))
    followed = LiveRun(str(RUN))
    for number, (steps, is_new_launch) in enumerate(batches):
        segment += is_new_launch
        append(*((step, 1, number) for step in steps), segment=segment)
        seen, whole = followed.look().curves["global_step"], sglog.read_run(RUN)
        assert seen.steps.tolist() == whole.steps("global_step")
        assert seen.values.tolist() == whole.scalars("global_step").values.tolist()


def test_a_torn_line_waits_and_memory_stays_bounded():
    append(*((step, 1, step) for step in range(3000)))
    (path,) = RUN.iterdir()
    whole = path.read_bytes()
    path.write_bytes(whole[:-4])
    followed = LiveRun(str(RUN))
    assert values(followed.look())["global_step"] == list(range(1999, 2999))
    path.write_bytes(whole)
    assert values(followed.look())["global_step"] == list(range(2000, 3000))
    path.write_bytes(whole[: whole.index(b"\n") + 1])  # an older copy takes its place
    assert values(followed.look())["global_step"] == [0]


def test_speed_and_age_are_those_of_this_launchs_training():
    sglog.TensorBoardLogger().close()
    now = time.time()
    append((0, now - 5, 0), (1, now + 1, 0), (2, now + 41, 0), axis="epoch")
    append((0, now - 5, 0), (100, now + 1, 0), (120, now + 3, 0))
    append((0, now + 99, 0), axis=live.SYSTEM_AXIS)
    snapshot = LiveRun(str(RUN)).look()
    speeds = {axis: item.per_second for axis, item in snapshot.progress.items()}
    assert speeds == pytest.approx({"epoch": 1 / 40, "global_step": 10})
    assert snapshot.last_logged == now + 41


@pytest.mark.parametrize("is_locked", [False, None], ids=["local locks", "no locks"])
def test_a_job_on_another_machine_is_known_by_its_heartbeat(monkeypatch, is_locked):
    beat, clock = job_elsewhere(), types.SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr(identity, "is_locked", lambda _: is_locked)
    monkeypatch.setattr(heartbeat, "time", clock)
    followed, seen = LiveRun(str(RUN)), []
    for now in (0, 10, 11, 70, 72):
        if now == 11:
            beat()
        snapshot = followed.look()
        seen.append((snapshot.status, snapshot.may_be_alive))
    silent = "unknown" if is_locked is None else "interrupted"
    assert seen[:2] == [(silent, True), (silent, False)]
    assert [status for status, _ in seen[2:]] == ["running", "running", "interrupted"]


@pytest.fixture
def waiting(monkeypatch):
    """A clock that only a reader's sleep moves on. `meanwhile` is called at each sleep."""
    clock = types.SimpleNamespace(now=0.0, meanwhile=lambda: None, time=time.time)

    def sleep(seconds):
        clock.now += seconds
        clock.meanwhile()

    clock.monotonic, clock.sleep = lambda: clock.now, sleep
    monkeypatch.setattr(heartbeat, "time", clock)
    monkeypatch.setattr(identity, "time", clock)
    return clock


@pytest.mark.parametrize("is_locked", [False, None], ids=["local locks", "no locks"])
def test_every_reader_goes_by_the_heartbeat(monkeypatch, waiting, capsys, is_locked):
    waiting.meanwhile = job_elsewhere()
    monkeypatch.setattr(identity, "is_locked", lambda _: is_locked)
    assert sglog.read_run(RUN).status == sglog.read_runs("runs")[0].status == "running"
    for command in ("ls", "show"):
        assert main([command, str(RUN)]) == 0
        assert "running" in capsys.readouterr().out


def test_silent_jobs_share_one_wait_and_old_ones_need_none(waiting):
    job_elsewhere()
    for name in "ab":
        shutil.copytree(RUN, RUN.with_name(name))
    assert [run.status for run in sglog.read_runs("runs")] == ["interrupted"] * 3
    assert (waited := waiting.now) == pytest.approx(heartbeat.SHORTEST_SILENCE_SECONDS, abs=0.2)
    os.utime(RUN / layout.HEARTBEAT, (time.time() - 3600,) * 2)
    assert (sglog.read_run(RUN).status, waiting.now) == ("interrupted", waited)


def test_a_job_that_closes_during_the_wait_is_not_taken_for_dead(waiting):
    def close():
        manifest = Manifest.read(RUN)
        manifest.end_launch("finished")
        manifest.write(RUN)
        (RUN / layout.HEARTBEAT).unlink()

    job_elsewhere()
    waiting.meanwhile = close
    assert sglog.read_run(RUN).status == "finished"


def test_a_heartbeat_that_cannot_be_read_leaves_it_to_the_lock():
    job_elsewhere()
    (RUN / layout.HEARTBEAT).unlink()
    (RUN / layout.HEARTBEAT).mkdir()
    assert sglog.read_runs("runs")[0].status == LiveRun(str(RUN)).look().status == "interrupted"


def test_a_lock_that_was_seen_and_is_lost_means_the_end(monkeypatch):
    beat, followed, statuses = job_elsewhere(), LiveRun(str(RUN)), []
    for is_locked in (True, True, False):
        monkeypatch.setattr(identity, "is_locked", lambda _, answer=is_locked: answer)
        beat()
        statuses.append(followed.look().status)
    assert statuses == ["running", "running", "interrupted"]


def test_a_tensorboard_folder():
    followed = LiveRun("logs")
    with SummaryWriter("logs") as writer:
        for step in range(2):
            writer.add_scalar("loss", step, step)
            writer.flush()
            assert values(snapshot := followed.look()) == {"loss": list(range(step + 1))}
    assert followed.look().curves["loss"] is snapshot.curves["loss"]
