"""`alert` and `add_summary`: what they take, and what is read back."""

import dataclasses
import datetime
import json
import logging
import math
import time
import types
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from readers import RUN

import sglog
from sglog.format import layout


def test_alerts_are_logged_and_read_back(logger, caplog):
    started = time.time()
    logger.alert("Low\naccuracy", "0.4 < 0.9", level="ERROR")
    logger.alert("Disk", level=logging.WARNING)
    logger.flush()
    run = sglog.read_run(RUN)
    shown = [(alert.title, alert.text, alert.level) for alert in run.alerts]
    assert shown == [("Low accuracy", "0.4 < 0.9", "error"), ("Disk", "", "warning")]
    assert started <= run.alerts[0].time <= time.time()
    assert [(r.levelname, r.message) for r in caplog.records] == [
        ("ERROR", "sglog: alert: Low accuracy\n0.4 < 0.9"),
        ("WARNING", "sglog: alert: Disk"),
    ]
    assert (run.tags, run.last_steps) == ({}, {})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((" ",), "expected a title"), (("a", 3), "text to be a str"), (("a", "", "eror"), "'error'")],
)
def test_a_bad_alert_is_refused(logger, arguments, message):
    with pytest.raises((TypeError, ValueError), match=f"alert: .*{message}"):
        logger.alert(*arguments)


def test_a_long_alert_keeps_both_ends_and_no_secret(logger):
    logger.alert("word " * 100, "https://me:hunter2hunter2@example.com\n" + "x " * 10**5 + "end")
    logger.close()
    (alert,) = sglog.read_run(RUN).alerts
    assert (len(alert.title), alert.text[:5], alert.text[-3:]) == (256, "word ", "end")
    assert len(alert.text) <= 2**16
    assert "example.com" in alert.text
    assert "hunter2" not in alert.text


def test_a_summary_takes_values_as_they_come(logger):
    @dataclasses.dataclass
    class Scores:
        f1: float

    logger.add_summary({"test": {"acc": torch.tensor(0.5), "n": np.int64(3)}, "gone": 1})
    logger.add_summary({"ok": torch.tensor(True), "per_class": np.array([1.0, 2.0]), "gone": None})
    logger.add_summary({"path": Path("a"), "loss": math.inf, "name": np.str_("b")})
    logger.add_summary(Scores(0.25))
    with pytest.raises(TypeError, match=r"add_summary\('model'\): expected a number"):
        logger.add_summary({"model": object(), "test/acc": 0.75})
    logger.close()
    summary = sglog.read_run(RUN).summary
    assert summary == {
        "test/acc": 0.75,
        "test/n": 3,
        "ok": True,
        "per_class": [1.0, 2.0],
        "path": "a",
        "loss": math.inf,
        "name": "b",
        "f1": 0.25,
    }
    assert (type(summary["ok"]), type(summary["test/n"])) == (bool, int)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (pd.Series({"cat": 1, "dog": 2}), {"x/cat": 1, "x/dog": 2}),
        (types.SimpleNamespace(a=types.SimpleNamespace(b=1)), {"x/a/b": 1}),
        (torch.tensor([1, 5]).max(0), {"x/values": 5, "x/indices": 1}),
        (datetime.date(2024, 5, 6), {"x": "2024-05-06"}),
        (datetime.timedelta(minutes=1), {"x": 60}),
        (np.timedelta64(1500, "ms"), {"x": 1.5}),
        (Decimal("0.5"), {"x": 0.5}),
        (torch.device("cpu"), {"x": "cpu"}),
        (np.array(["a"]), {"x": "a"}),
        ({"b", "a"}, {"x": ["a", "b"]}),
        ({"a": 1, "b": 2}.values(), {"x": [1, 2]}),
    ],
)
def test_a_summary_takes_what_log_does(logger, value, expected):
    logger.add_summary({"x": value})
    logger.flush()
    assert sglog.read_run(RUN).summary == expected


def test_a_frame_is_no_summary_but_its_means_are(logger):
    frame = pd.DataFrame({"loss": [1, 3], "acc": [0, 1]})
    logger.add_summary(frame.mean())
    with pytest.raises(TypeError, match="got a DataFrame; use log"):
        logger.add_summary({"scores": frame})
    logger.flush()
    assert sglog.read_run(RUN).summary == {"loss": 2, "acc": 0.5}


def test_the_index_spares_reading_the_records(logger):
    logger.alert("First")
    logger.add_summary({"a": 1, "b": 2})
    logger.close()
    (segment,) = RUN.glob("records.*")
    segment.write_bytes(segment.read_bytes().replace(b"First", b"Other"))
    with sglog.TensorBoardLogger(resumed=True) as resumed:
        resumed.alert("Second")
        resumed.add_summary({"b": 3})
        resumed.flush()
        run = sglog.read_run(RUN)
        assert [alert.title for alert in run.alerts] == ["First", "Second"]
        assert run.summary == {"a": 1, "b": 3}


@pytest.mark.parametrize("count", [2, 101])
def test_an_index_that_lacks_some_is_not_believed(logger, count):
    for number in range(count):
        logger.alert(str(number), level="info")
    logger.close()
    if count == 2:  # as an earlier release saves it
        saved = json.loads((RUN / layout.INDEX).read_text())
        saved = {key: item for key, item in saved.items() if not key.startswith(("alert", "summ"))}
        (RUN / layout.INDEX).write_text(json.dumps(saved))
    assert len(sglog.read_run(RUN).alerts) == count
    sglog.TensorBoardLogger(resumed=True).close()
    assert len(sglog.read_run(RUN).alerts) == count


def test_a_backend_that_knows_neither_kind_gets_text():
    class Older(sglog.Backend):
        def write(self, record):
            written.append((record.kind, record.name, record.step, record.value))

    written = []
    with sglog.TensorBoardLogger(backends=[Older()]) as logger:
        logger.alert("One", "details")
        logger.alert("Two", level="info")
        logger.add_summary({"acc": 0.5, "name": "é"})
    assert written == [
        ("text", "sglog/alerts", 0, "WARNING: One\ndetails"),
        ("text", "sglog/alerts", 1, "INFO: Two"),
        ("text", "sglog/summary", 0, 'acc: 0.5\nname: "é"'),
    ]


def test_none_removes_the_keys_under_it(logger):
    logger.add_summary({"a": {"b": 1, "c": {"d": 2}, "e": 3}, "ab": 4})
    logger.add_summary({"a/e": 5, "a": None})
    logger.close()
    assert sglog.read_run(RUN).summary == {"a/e": 5, "ab": 4}
