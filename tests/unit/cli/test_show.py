"""`sglog show`."""

import math
from pathlib import Path

from cli_runs import cells, train
from readers import RUN, strict_json

import sglog
from sglog import EpochNumber


def test_show(command):
    with sglog.TensorBoardLogger() as logger:
        logger.add_config("hp", {"net": {"depth": 18}})
        for step, loss in enumerate([3, 1, math.nan]):
            logger.add_scalar("loss", loss, step)
        logger.add_text("note", "hello", 4)
        logger.add_checkpoint("best", {}, EpochNumber(1))
    rows = cells(command("show", RUN).out)
    assert ["net/depth", "18"] in rows
    assert ["loss", "global_step", "3", "nan", "2", "1", "1", "3", "0"] in rows
    assert ["note", "text", "1, the last at global_step 4"] in rows
    assert rows[-1][::2] == ["best.pth", "epoch 1"]
    report = strict_json(command("show", RUN, "--json", "--tag=l*").out)
    assert report["scalars"]["loss"]["last"] == {"step": 2, "value": "NaN"}
    assert report["last_logged"] == sglog.read_run(RUN).media("note").time > report["started"] - 1
    assert [row[0] for row in rows if row[-1].endswith(" s ago")] == ["Started", "Logged"]
    assert (report["media"], report["unsynced"]) == ({}, {})


def test_show_keeps_diagnostics_out_of_the_way_until_asked(command):
    with sglog.TensorBoardLogger() as logger:
        logger.add_scalars({"system/cpu": 1, "valid/loss": 2})
        for layer in range(21):
            logger.add_histogram(f"gradients/{layer}", [1, 2])
    names = [row[0] for row in cells(command("show", RUN).out)]
    assert names[-5:] == ["valid/loss", "system/cpu", "", "Media", "(21 tags)"]
    assert command("show", RUN, "--tag=gradients/*").out.count("gradients/") == 21


class Down(sglog.Backend):
    name = "down"

    def open(self, run):
        raise ConnectionError("down")

    def write(self, record):
        raise AssertionError("it never opened")


def test_show_says_what_is_not_synced(command):
    train("a", 0.1, [0.5, 0.6], backends=[Down()], close_timeout=1)
    assert ["down", "lacks 3 records"] in cells(command("show", "runs/a").out)

    train("b", 0.1, [0.5], storage_location="store")
    assert "up to date" in command("show", "runs/b").out
    Path("runs/b/notes.txt").write_text("added later")
    printed = command("show", "runs/b").out
    assert "lacks 1 file (notes.txt)" in printed and "sglog sync" in printed
    synced = strict_json(command("sync", "runs/b", "nowhere", "--json", expect=2).out)
    assert synced[0] == {"run": "runs/b", "unsynced": [], "set_aside": [], "error": None}
    assert "not a run folder" in synced[1]["error"]
    assert "lacks" not in command("show", "runs/b").out


def test_show_with_a_damaged_manifest(command):
    train("a", 0.1, [0.5])
    Path("runs/a/run.json").write_text("{")
    printed = command("show", "runs/a", "--json")
    report = strict_json(printed.out)
    assert (report["status"], report["unsynced"]) == ("unknown", None)
    assert report["scalars"]["valid/accuracy"]["last"] == {"step": 0, "value": 0.5}
    assert "run.json is missing or damaged" in printed.err


def test_show_has_the_alerts_and_the_summary(command):
    with sglog.TensorBoardLogger() as logger:
        for number in range(11):
            logger.alert(f"number {number}.")
        logger.alert("\x1b[2Jlast", "\n".join(f"line {n}\x07" for n in range(50)), "error")
        logger.add_summary({"accuracy": 1 / 3, "note": "fine", "loss": float("nan")})
    printed = command("show", "runs/experiment").out
    assert "(2 earlier ones" in printed and "number 1." not in printed and "number 2." in printed
    assert "error: \\x1b[2Jlast\n      line 0\\x07\n" in printed and "\x1b" not in printed
    assert "(10 more lines" in printed and "line 49" in printed
    assert ["accuracy", "0.33333"] in cells(printed) and ["note", "fine"] in cells(printed)
    report = strict_json(command("show", "runs/experiment", "--json").out)
    assert report["summary"] == {"accuracy": 1 / 3, "note": "fine", "loss": "NaN"}
    assert (len(report["alerts"]), report["alerts"][-1]["level"]) == (12, "error")
