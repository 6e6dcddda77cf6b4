"""`sglog tail`: its lines, when it ends, and the layout of its screen."""

import math
import re
import time
import types

import numpy as np
import pytest
from cli_runs import job_elsewhere, train
from hypothesis import example, given, settings
from hypothesis import strategies as st
from readers import RUN, strict_json
from rich.cells import cell_len

import sglog
from sglog.cli import tail
from sglog.cli.tail_screen import Screen, sparkline
from sglog.format import Alert
from sglog.reading import Scalars
from sglog.reading.live import LiveRun, Progress, Snapshot


@pytest.fixture
def between_looks(monkeypatch):
    """Runs one of the given functions in place of each sleep. Each sleep takes 25 s."""
    actions, clock = [], types.SimpleNamespace(time=time.time, slept=0)

    def sleep(_):
        clock.slept += 25
        assert clock.slept < 1000, "it does not end"
        if actions:
            actions.pop(0)()

    clock.sleep, clock.monotonic = sleep, lambda: clock.slept
    monkeypatch.setattr(tail, "time", clock)
    return lambda *given: actions.extend(given) or clock


def launch(error=None, **values):
    try:
        with sglog.TensorBoardLogger(resumed=True) as logger:
            logger.add_scalars(values)
            if error:
                raise error
    except KeyboardInterrupt:
        pass


def texts(printed):
    return [
        re.sub(r"^\d\d:\d\d:\d\d  |  logged .*? ago", "", line) for line in printed.splitlines()
    ]


def test_lines_through_a_requeue(command, between_looks):
    between_looks(
        lambda: launch(KeyboardInterrupt(), lr=0.1, loss=2), list, lambda: launch(loss=1.5)
    )
    assert texts(command("tail", RUN).out) == [
        f"waiting for a run in {RUN}",
        "interrupted  step 0  loss=2  lr=0.1",
        "resumed, launch 2",
        "finished  step 1  loss=1.5",
    ]


def test_how_long_it_waits(command, between_looks):
    launch(KeyboardInterrupt(), loss=1)
    clock = between_looks()
    for flags, seconds in {"": 75, "--once": 0, "--wait=0": 0, "--wait=100": 100}.items():
        clock.slept = 0
        assert len(command("tail", RUN, *flags.split()).out.splitlines()) == 1
        assert clock.slept == seconds
    clock.slept, clock.time = 0, lambda: time.time() + 3600  # it was interrupted long ago
    command("tail", RUN)
    assert clock.slept == 0


def test_a_hung_job_whose_lock_is_not_seen_is_followed(command, between_looks):
    clock = between_looks(job_elsewhere(), lambda: launch(loss=2))
    clock.time = lambda: time.time() + 3600
    statuses = [text.split()[0] for text in texts(command("tail", RUN).out)]
    assert statuses == ["interrupted", "running", "resumed,", "finished"]


def test_json_of_a_replaced_run(command, between_looks):
    def replace():
        with sglog.TensorBoardLogger() as logger:
            logger.add_scalars({"valid/accuracy": math.inf, "other": 1}, 7)
            logger.alert("title", "text", "error")
            logger.add_summary({"result": 1})

    train("experiment", 0.1, [0.5])
    between_looks(replace)
    printed = command("tail", RUN, "--json", "--wait=60", "--tag=valid/*", "--tag=valid/acuracy")
    first, second = map(strict_json, printed.out.splitlines())
    assert (first["last"], first["last_steps"]) == ({"valid/accuracy": 0.5}, {"epoch": 0})
    assert (second["event"], second["last"]) == ("replaced", {"valid/accuracy": "Infinity"})
    assert (second["alerts"][0]["text"], second["summary"]) == ("text", {"result": 1})
    assert printed.err.count("Did you mean 'valid/accuracy'?") == 1


def test_an_alert_cannot_forge_a_line(command):
    with sglog.TensorBoardLogger() as logger:
        logger.alert("\x1b[2J", "one\n12:00:00  finished\x07")
    alert, *text, _ = texts(command("tail", RUN).out)
    assert alert.startswith("WARNING at ") and alert.endswith(r": \x1b[2J")
    assert text == ["    one", r"    12:00:00  finished\x07"]


def test_an_outage_is_named_once_and_passes(command, between_looks, monkeypatch):
    def fail(_):
        raise OSError("stale file handle")

    look = LiveRun.look
    between_looks(
        lambda: monkeypatch.setattr(LiveRun, "look", fail),
        lambda: launch(loss=1),
        lambda: monkeypatch.setattr(LiveRun, "look", look),
    )
    printed = command("tail", RUN)
    assert printed.err == "sglog: stale file handle; trying again\n" and "loss=1" in printed.out


def curve(*values):
    steps = np.arange(len(values))
    return Scalars("x", "global_step", steps, np.array(values, float), steps)


def snapshot(curves, alerts=()):
    progress = {"epoch": Progress(9, 1 / 41), "global_step": Progress(940, 12.34)}
    return Snapshot("running", "id", 2, time.time() - 300, None, progress, curves, alerts)


def test_the_screen():
    curves = {"[bold]loss": curve(7, 0, math.nan), "é\x1b": curve(1, 1)}
    curves |= {f"layer/{number}": curve(1) for number in range(300)}
    shown = snapshot(curves, (Alert("[/]", "why", "error", time.time() - 7200),))
    assert [line.plain for line in Screen(70, 9, "ascii").lines(shown, "runs/a")] == [
        "running (launch 2)  runs/a",
        "epoch 9 (41 s each)  step 940 (12.3/s)  logged 5 min ago",
        "",
        "error 2 h ago  [/]: why",
        "",
        "[bold]loss           nan  2  #_!",
        r"\xe9\x1b               1  1  --",
        "layer/0                1  0  -",
        "and 299 more; --tag chooses",
    ]


@settings(max_examples=40)
@example(20, 25, "utf-8", ["a long name" * 9], [-1.2345e100])
@given(
    st.integers(1, 120),
    st.integers(0, 30),
    st.sampled_from(["utf-8", "ascii", "latin-1", "cp437"]),
    st.lists(st.text(max_size=60) | st.just("損失" * 30), min_size=1, max_size=5),
    st.lists(st.floats(), min_size=1, max_size=100),
)
def test_any_run_fits_any_terminal(width, height, encoding, names, values):
    alerts = tuple(Alert(name, name, "info", 0) for name in names)
    shown = snapshot({name: curve(*values) for name in names}, alerts)
    lines = [line.plain for line in Screen(width, height, encoding).lines(shown, names[0])]
    assert 1 <= len(lines) <= max(height, 1)
    for line in lines:
        assert cell_len(line) <= width and line.isprintable()
        line.encode(encoding)
    if width >= 20 and height >= 25:
        assert f"{values[-1]:.5g}" in lines[-1]


def test_a_sparkline_shows_the_means_of_stretches():
    assert sparkline(np.arange(80.0), 8, "01234567") == "01234567"
    assert sparkline(np.array([1e308, 1e308, -1e308, -1e308, 0, math.inf]), 3, "ab") == "ba!"
    assert sparkline(np.full(1000, 0.1), 7, "01234567") == "3333333"
