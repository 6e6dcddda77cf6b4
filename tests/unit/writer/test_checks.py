"""The alerts for non-finite curves and stalls, and the checkpoint that is kept from before."""

import math
import shutil
from pathlib import Path

import pytest
from samples import execute, sample

import sglog
from sglog.format import Index, layout
from sglog.values import SYSTEM_AXIS, Call
from sglog.writer import checks

RUN = Path("runs/experiment")
NAN = math.nan
WAYS = {
    "add_scalar": lambda logger, value, step: logger.add_scalar("loss", value, step),
    "add_scalars": lambda logger, value, step: logger.add_scalars({"lr": 1, "loss": value}, step),
    "log": lambda logger, value, step: logger.log({"loss": value, "note": "a"}, step),
}


def titles():
    return [alert.title for alert in sglog.read_run(RUN).alerts]


def kept(folder=RUN):
    return sorted(int(path.stem.removeprefix("ckpt_")) for path in folder.glob("*.pth"))


def train(logger, losses, start=0, **options):
    for step, loss in enumerate(losses, start):
        logger.add_scalar("loss", loss, step)
        logger.add_checkpoint(None, {}, step, **options)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, NAN, NAN, 1, math.inf], ["loss became NaN"]),
        ([1, -math.inf, 1], ["loss became infinite"]),
        ([NAN, NAN, 1], []),
        ([math.inf, 1, NAN], ["loss became NaN"]),
        ([1e308, 1e308], []),
    ],
)
def test_a_curve_that_was_finite_is_named_once(way, values, expected, warnings):
    with sglog.TensorBoardLogger() as logger:
        for step, value in enumerate(values):
            WAYS[way](logger, value, step)
    assert titles() == expected
    assert [line.split("\n")[0] for line in warnings()] == [f"sglog: alert: {t}" for t in expected]


def test_curves_that_follow_soon_share_one_later_alert():
    with sglog.TensorBoardLogger() as logger:
        for number in range(13):
            logger.add_scalar(f"t{number}", 1, sglog.EpochNumber(0))
            logger.add_scalar(f"t{number}", NAN, sglog.EpochNumber(1))
            logger.flush()
        assert titles() == ["t0 became NaN"]
    last = sglog.read_run(RUN).alerts[1]
    assert last.title == "t1 and 11 more became NaN or infinite"
    assert last.text.startswith("t1 is nan at epoch 1.\n") and "2 other curves" in last.text


@pytest.mark.parametrize("blocking", [True, False])
def test_the_last_checkpoint_from_before_is_kept_until_the_curve_recovers(blocking, tmp_path):
    options = {"keep_last": 2, "resumed": True, "storage_location": tmp_path / "store"}
    with sglog.TensorBoardLogger(**options) as logger:
        train(logger, [3, 2, 1, NAN, NAN, NAN, NAN], blocking=blocking)
    assert kept() == kept(tmp_path / "store/experiment") == [2, 5, 6]
    shutil.rmtree(RUN)  # the next launch is on another machine
    with sglog.TensorBoardLogger(**options) as logger:
        train(logger, [NAN, NAN], 7)
    assert kept(tmp_path / "store/experiment") == [2, 7, 8] and titles() == ["loss became NaN"]
    with sglog.TensorBoardLogger(**options) as logger:
        train(logger, [1, 1], 3)
    assert kept(tmp_path / "store/experiment") == [3, 4]


def test_a_save_at_the_first_bad_step_does_not_count_as_healthy():
    with sglog.TensorBoardLogger(keep_last=2) as logger:
        for step, loss in enumerate([2, 1, NAN, NAN, NAN]):
            logger.add_checkpoint(None, {}, step)
            logger.add_scalar("loss", loss, step)
    assert kept() == [1, 3, 4]
    assert "from before is ckpt_1.pth" in sglog.read_run(RUN).alerts[0].text


def test_a_rollback_that_diverges_again_keeps_the_same_checkpoint():
    with sglog.TensorBoardLogger(keep_last=1) as logger:
        train(logger, [1, NAN, NAN])
    with sglog.TensorBoardLogger(keep_last=1, resumed=True) as logger:
        logger.add_scalar("loss", 1, 1)
        train(logger, [NAN, NAN], 3)
    assert kept() == [0, 4] and titles() == ["loss became NaN"] * 2
    saved = Index.load(RUN).non_finite
    (RUN / layout.INDEX).unlink()
    assert Index.load(RUN).non_finite == saved


def test_a_fork_from_after_the_divergence_says_so(command):
    with sglog.TensorBoardLogger() as logger:
        train(logger, [1, NAN, NAN])
    assert "loss had become NaN or infinite by ckpt_2" in command("fork", RUN, "a", "--at=2").err
    assert not command("fork", RUN, "b", "--at=0").err


def test_calls_put_off_a_stall_but_the_system_monitor_does_not(logger, monkeypatch):
    writer, now = logger._session()._writer, [0.0]
    monkeypatch.setattr(checks, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    monkeypatch.setattr(checks, "_record_alert", lambda *alert: raised.append(now[0]))
    check, raised = checks.StallCheck(None, 100, writer.last_calls), []
    calls = {
        90: lambda: logger.add_scalar("a", 1),
        180: lambda: logger.log({"b": 1}),
        270: lambda: logger.add_text("c", "text"),
        360: lambda: writer.submit(Call([("system/cpu", 1.0)], SYSTEM_AXIS, 0, 5.0)),
        600: lambda: logger.add_scalar("a", 1),
    }
    for now[0] in range(0, 900, 30):
        if call := calls.get(now[0]):
            call()
            logger.flush()
        check(False)
    assert raised == [390, 720]


@pytest.mark.parametrize("value", [0, -1, NAN, "soon", True])
def test_a_bad_stall_timeout_is_refused(value):
    with pytest.raises((TypeError, ValueError), match="stall_timeout"):
        sglog.TensorBoardLogger(stall_timeout=value)


def test_the_manuals_sample():
    execute(sample("alerts.md", "logger.add_summary("))
