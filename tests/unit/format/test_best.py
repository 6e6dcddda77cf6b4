"""The summary's "best/" keys are what `Run.best` gives, whatever resumes and forks came between."""

import math
import re
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from readers import events, strict_json

import sglog
from sglog.format import (
    REMOTE_FLAGS,
    BestSearch,
    Index,
    Journal,
    Manifest,
    Position,
    Record,
    SyncSettings,
    best,
    layout,
)
from sglog.writer import checks

RUN = "runs/experiment"
TAGS = ["loss", 'lo"ss é', "acc"]
POINTS = st.tuples(
    st.sampled_from(TAGS),
    st.sampled_from(["global_step", "global_step", "epoch"]),
    st.sampled_from([0, 1, 2, 9, 10, 11, 100, 109]),
    st.sampled_from([0.0, 1.0, 2.5, math.nan, math.inf, -math.inf]),
)


def expected(run, metric, mode, **axis):
    found = run.best(metric, mode, **axis)
    return {"best/step": found.step, **{f"best/{k}": v for k, v in found.metrics.items()}}


def train(logger, losses, start=0):
    for step, loss in enumerate(losses, start):
        logger.add_scalar("loss", loss, step)
        logger.add_checkpoint(None, {}, step)
        logger.add_scalar("acc", 10 * loss, step)


@settings(max_examples=60)
@given(st.lists(st.lists(POINTS, min_size=1, max_size=8), min_size=1, max_size=4), st.data())
def test_a_search_that_goes_on_agrees_with_read_run(tmp_path_factory, batches, data):
    folder, index = tmp_path_factory.mktemp("run"), Index()
    (metric, axis, *_), mode = batches[0][0], data.draw(st.sampled_from(["min", "max"]))
    settings = SyncSettings.from_json(
        {"storage_location": "local", **dict.fromkeys(REMOTE_FLAGS, True)}
    )
    Manifest.new("id", "p", "e", settings).write(folder)
    search, journal = BestSearch(metric, mode), Journal(folder, Position())
    for batch in batches:
        journal.write_points(index.add_numbers((t, v, a, s, 0.0) for t, a, s, v in batch))
        journal.flush()
        list(search.read_on(folder))
        if update := search.update(index):
            place = index.place("summary", "sglog/summary", None, None)
            record = Record(
                "summary", "sglog/summary", *place, 0.0, update.value, None, update.meta
            )
            index.apply(record)
            journal.write(record)
            journal.flush()
        run = sglog.read_run(folder)
        has_best = not all(map(math.isnan, run.scalars(metric, axis=axis).values))
        wanted = expected(run, metric, mode, axis=axis) if has_best else {}
        assert str(sorted(run.summary.items())) == str(sorted(wanted.items()))
    journal.close()


@given(st.integers(-5, 10**7), st.integers(-20, 20))
def test_the_pattern_for_steps_takes_those_up_to_the_limit(limit, distance):
    is_taken = re.fullmatch(best._numbers_up_to(limit), b"%d" % (limit + distance))
    assert bool(is_taken) == (limit + distance <= max(limit, 0))


def test_a_resume_that_supersedes_the_best_point_gives_the_next_best():
    with sglog.TensorBoardLogger(best_metric="loss") as logger:
        train(logger, [3, 2, 1])
        logger.add_scalar("rare", 7, 2)
        logger.add_summary({"best/note": "mine"})
    first = {"best/step": 2, "best/loss": 1, "best/acc": 10, "best/rare": 7, "best/note": "mine"}
    assert sglog.read_run(RUN).summary == first
    with sglog.TensorBoardLogger(resumed=True) as logger:  # the run remembers the metric
        train(logger, [5, 4], 2)
    second = {"best/step": 1, "best/loss": 2, "best/acc": 20, "best/note": "mine"}
    assert sglog.read_run(RUN).summary == second
    shown = events(RUN)
    assert [event.value for event in shown.Scalars("best/step")] == [1]
    assert math.isnan(shown.Scalars("best/rare")[-1].value)
    sglog.TensorBoardLogger(resumed=True, best_metric="acc", best_mode="max").close()
    assert sglog.read_run(RUN).summary["best/step"] == 2


def test_an_open_run_is_kept_up_to_date_a_slice_at_a_time(monkeypatch):
    monkeypatch.setattr(checks, "BEST_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(checks, "_BEST_SLICE_SECONDS", -1)
    monkeypatch.setattr(checks, "_BEST_SHARE", math.inf)
    with sglog.TensorBoardLogger(best_metric="loss") as logger:
        for step in range(2):
            logger.add_scalar("loss", -step, step)
            for _ in range(8):
                logger.flush()
            assert sglog.read_run(RUN).summary == {"best/step": step, "best/loss": -step}


@pytest.mark.parametrize("has_index", [True, False])
def test_the_readers_give_a_killed_run_its_true_best_step(command, has_index, monkeypatch):
    with sglog.TensorBoardLogger(best_metric="loss") as logger:
        train(logger, [3])
        logger.add_scalar("rare", 7, 0)
        logger.add_summary({"best/note": "mine"})
    monkeypatch.setattr(checks.BestCheck, "__call__", lambda *_: None)  # it is not due yet
    with sglog.TensorBoardLogger(resumed=True) as logger:
        train(logger, [2, 1, 5], 1)
        logger.flush()
        shutil.copytree(RUN, "killed")
    if not has_index:
        Path("killed", layout.INDEX).unlink()
    exact = {"best/step": 2, "best/loss": 1, "best/acc": 10, "best/note": "mine"}
    assert sglog.read_run("killed").summary == exact
    assert strict_json(command("tail", "killed", "--once", "--json").out)["summary"] == exact


def test_a_best_metric_that_is_never_logged_is_named_at_the_close(warnings):
    sglog.TensorBoardLogger(best_metric="los").close()  # it has no curves at all
    assert not warnings()
    with sglog.TensorBoardLogger(best_metric="los", resumed=True) as logger:
        train(logger, [1])
    (warning,) = warnings()
    assert "best_metric 'los' was never logged" in warning and "Did you mean 'loss'?" in warning


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ({"best_metric": "valid/acc"}, 1),
        ({"best_metric": "valid/acc", "best_mode": "min"}, 0),
        ({"best_metric": "valid/loss"}, 0),
        ({"best_metric": "top1_error"}, 0),
    ],
)
def test_an_accuracy_without_a_mode_is_warned_of(options, count, warnings):
    sglog.TensorBoardLogger(**options).close()
    assert ["best_mode='max'" in warning for warning in warnings()] == [True] * count


def test_a_fork_has_the_best_of_its_own_history(command):
    with sglog.TensorBoardLogger(best_metric="loss") as logger:
        train(logger, [4, 2, 3, 1])
    command("fork", RUN, "runs/branch", "--at", "2")
    inherited = {"best/step": 1, "best/loss": 2, "best/acc": 20}
    assert sglog.read_run("runs/branch").summary == inherited
    shutil.copytree("runs/branch", "runs/worse")
    Path("runs/worse", layout.INDEX).unlink()
    for name, losses in {"worse": [5, 6], "branch": [5, 1.5]}.items():
        with sglog.TensorBoardLogger("p", name, resumed=True, best_metric="loss") as logger:
            train(logger, losses, 3)
    assert sglog.read_run("runs/worse").summary == inherited
    assert sglog.read_run("runs/branch").summary == {
        "best/step": 4,
        "best/loss": 1.5,
        "best/acc": 15,
    }
    assert sglog.read_run(RUN).summary["best/step"] == 3
