"""Leases and the watch on a job, with a clock that the tests move."""

import json
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from readers import RUN, manifest

import sglog
from sglog.format import heartbeat, layout
from sglog.sync.following import job_watch
from sglog.sync.lease import EXPIRY_SECONDS, Lease, TurnOverError


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=time.monotonic())
    for module in (heartbeat, job_watch):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def beat_from_elsewhere(path, count, launch=""):
    beat = {"host": "node7", "pid": 1, "machine": "node7", "count": count, "launch": launch}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(beat))


@settings(max_examples=30)
@given(st.lists(st.tuples(st.sampled_from(["acquire", "evict", "release"]), st.integers(0, 2))))
def test_at_most_one_holds_a_lease(moves):
    with tempfile.TemporaryDirectory() as folder:
        leases, holder = [Lease(Path(folder), "wandb", launch) for launch in "abc"], None
        for move, who in moves:
            if move == "release":
                leases[who].release()
                holder = None if holder == who else holder
            else:
                is_free = holder is None or move == "evict"
                assert leases[who].acquire("abc" if move == "evict" else "") == is_free
                holder = who if is_free else holder
            assert [lease.is_held() for lease in leases] == [n == holder for n in range(3)]


def test_one_that_was_slow_to_take_a_free_turn_does_not_get_it(tmp_path):
    slow, quick = Lease(tmp_path, "wandb", "a"), Lease(tmp_path, "wandb", "b")
    for _ in range(2):
        quick.release()
        assert quick.acquire([])
    assert not slow._take(1) and not slow._take(2) and quick.is_held()


def test_one_that_was_taken_for_dead_may_not_go_on(tmp_path):
    first, second = Lease(tmp_path, "wandb", "a"), Lease(tmp_path, "wandb", "b")
    assert first.acquire([]) and second.acquire(["a"])
    with pytest.raises(TurnOverError):
        first.require()
    first.release()
    assert second.is_held()


def test_a_follower_elsewhere_keeps_its_lease_while_it_beats(tmp_path, clock):
    lease = Lease(tmp_path, "wandb", "a")
    for count in range(3):
        beat_from_elsewhere(tmp_path / layout.LEASES / layout.slug("wandb") / "1", count)
        assert not lease.acquire([])
        clock.now += EXPIRY_SECONDS - 1
    assert not lease.acquire([]) and lease.holder_name == "process 1 on node7"
    assert not lease.is_followed()
    clock.now += 2
    assert lease.acquire([])


def test_a_silent_job_is_dead_until_it_stirs(clock):
    sglog.TensorBoardLogger().close()
    killed = manifest() | {"status": "running"}
    (RUN / "run.json").write_text(json.dumps(killed))
    watch, launch = job_watch.JobWatch(RUN, timeout=60), killed["launches"][-1]["started"]
    for count in range(3):
        beat_from_elsewhere(RUN / layout.HEARTBEAT, count, launch)
        assert (watch.look().beat is not None) == (count > 0)  # one beat may be an old one
        clock.now += 59
        assert not watch.look().has_died
    clock.now += 2
    assert watch.look().has_died
    beat_from_elsewhere(RUN / layout.HEARTBEAT, 3, launch)
    assert not watch.look().has_died


def test_a_silent_job_that_holds_the_lock_lives(logger, clock):
    watch = job_watch.JobWatch(RUN, timeout=60)
    for _ in range(3):
        assert not watch.look().is_gone
        clock.now += 61
