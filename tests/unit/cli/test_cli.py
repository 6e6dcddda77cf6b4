"""The `sglog` command. What `sync` sends is tested with the backends and the storage."""

import csv
import io
import json
import math
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from processes import on_terminal, posix_only, python, start
from readers import RUN, _refuse, records
from torch.utils.tensorboard import SummaryWriter

import sglog
from sglog import EpochNumber
from sglog.checkpoints import trainer_checkpoints
from sglog.cli import chart, curves, main
from sglog.reading.history import Series

HOSTILE = "é\x1b[2J\n\u202e"


@pytest.fixture
def command(capsys):
    """Runs it in this process, and returns what it printed."""

    def call(*arguments, expect=0):
        capsys.readouterr()
        try:
            code = main(list(map(str, arguments)))
        except SystemExit as stop:
            code = stop.code
        printed = capsys.readouterr()
        assert code == expect, printed
        return printed

    return call


def strict(text):
    return json.loads(text, parse_constant=_refuse)


def cells(text):
    return [re.split(r"  +", line.strip()) for line in text.splitlines()]


def train(name, lr, accuracies, **options):
    with sglog.TensorBoardLogger(experiment_name=name, **options) as logger:
        logger.add_config("hp", {"optimizer": {"lr": lr}, "seed": 1})
        for epoch, accuracy in enumerate(accuracies):
            logger.add_scalar("valid/accuracy", accuracy, EpochNumber(epoch))


@pytest.fixture
def runs():
    train("a", 0.1, [0.9, 0.5])
    train("b", 0.2, [0.6, 0.7, 0.8])
    train("sweep/3", 0.3, [0.1, math.nan])
    with SummaryWriter("runs/old") as writer:
        writer.add_scalar("valid/accuracy", 0.25, 7)
        writer.add_scalars("top", {"1": 1})


def test_help_version_and_errors(command, runs):
    assert command("--version").out == f"sglog {sglog.__version__}\n"
    for name in ("ls", "show", "plot", "export", "sync"):
        assert name in command("--help").out
        assert "--json" in command(name, "--help").out
    for arguments, complaint in {
        "": "required: COMMAND",
        "list": "invalid choice",
        "ls nowhere": "nowhere does not exist",
        "ls ~no-such-user/runs": "does not exist",
        "export runs/a -o ~no-such-user/x.csv": "No such file",
        "ls --sort valid/acuracy": "Did you mean 'valid/accuracy'?",
        "ls --sort *": "needs one metric",
        "show runs": "is not a run",
        "export runs/a --tag loss": "no scalar matches 'loss'",
        "export runs/a -o runs": "runs",
        "plot runs/a": "required: -o",
        "plot runs/a -o x.bmp": "expected .png",
        "plot runs/a -o x.png --smooth 1": "below 1",
        "plot runs/a -o x.png --tag loss": "no scalar matches",
    }.items():
        printed = command(*arguments.split(), expect=2)
        (line,) = printed.err.splitlines()
        assert line.startswith("sglog: ") and complaint in line and not printed.out


def test_ls(command, runs):
    assert cells(command("ls", "--metric", "valid/*").out) == [
        ["RUN", "STATUS", "STEP", "valid/accuracy", "optimizer/lr"],
        ["a", "finished", "epoch 1", "0.5", "0.1"],
        ["b", "finished", "epoch 2", "0.8", "0.2"],
        ["old", "unknown", "7", "0.25", "-"],
        ["sweep/3", "finished", "epoch 1", "nan", "0.3"],
    ]

    def order(*flags):
        return [row["name"] for row in strict(command("ls", "--json", *flags).out)]

    assert order("--sort=valid/accuracy") == ["old", "a", "b", "sweep/3"]
    assert order("--sort=valid/accuracy", "--reverse") == ["b", "a", "old", "sweep/3"]
    assert order("--sort=valid/accuracy", "--max=valid/*") == ["a", "b", "old", "sweep/3"]
    assert order("--sort=valid/accuracy", "--min=valid/*") == ["sweep/3", "old", "a", "b"]
    assert order("runs/b", "runs/sweep") == ["runs/b", "runs/sweep/3"]
    train("a", 0.5, [])
    assert len(order()) == 4
    assert order("--all")[1].startswith("a/previous/")


def test_runs_are_in_the_order_of_their_numbers(command):
    names = ["lr0.15", "lr0.2", "version_2", "version_10"]
    for name in names:
        train(name, 0.1, [0.5])
    assert [row["name"] for row in strict(command("ls", "--json").out)] == names
    (chart,) = strict(command("plot", "runs", "-o", "x.svg", "--json").out)["charts"]
    assert chart["runs"] == names


def test_ls_compares_configs_with_a_run_stored_without_its_logs(command):
    same = {"net": {"sizes": [{"é": 1, "a": 2.0}], "a/b": 1.0}, "none": None, "empty": {}}
    same |= {"seed": 2**70, "text": "[1]", "flag": True, "limit": math.inf}
    for name, has_logs in {"a": True, "b": False}.items():
        with sglog.TensorBoardLogger("p", name, "store", save_logs_remote=has_logs) as logger:
            logger.add_config("hp", {**same, "optimizer": {"betas": [0.9, has_logs]}})
            logger.add_config("data", {"seed": 1})
    assert [row[3:] for row in cells(command("ls", "store").out)] == [
        ["optimizer/betas"],
        ["[0.9, true]"],
        ["[0.9, false]"],
    ]


def test_ls_tells_a_killed_run_from_a_live_one(command):
    with start("logger = sglog.TensorBoardLogger(); print('ready'); time.sleep(200)"):
        assert cells(command("ls").out)[1] == ["experiment", "running", "-"]
    assert cells(command("ls").out)[1] == ["experiment", "interrupted", "-"]


@posix_only
def test_ls_goes_on_past_a_bad_run_and_a_loop(command, runs):
    Path("runs/a/run.json").write_text('{"format_version": 99}')
    Path("runs/0").symlink_to("b")
    Path("runs/old/loop").symlink_to("..")
    printed = command("ls", "--json", expect=1)
    assert [row["name"] for row in strict(printed.out)] == ["b", "old", "sweep/3"]
    assert "format version 99" in printed.err


def test_another_tools_run_json_makes_no_run(command):
    train("a", 0.1, [0.5])
    with SummaryWriter("runs/sacred/events") as writer:
        writer.add_scalar("valid/accuracy", 0.25, 7)
    Path("runs/sacred/run.json").write_text('{"status": "COMPLETED"}')
    assert [row["name"] for row in strict(command("ls", "--json").out)] == ["a", "sacred/events"]
    (chart,) = strict(command("plot", "runs", "-o", "x.png", "--json").out)["charts"]
    assert chart["runs"] == ["a", "sacred/events"]


def test_ls_tells_the_parts_of_a_run_from_runs(command):
    folders = ["keras/train", "keras/validation", "keras/images", "yolo/train", "yolo/train2"]
    for folder in [*folders, "tries/test", "tries/val"]:
        with SummaryWriter(f"runs/{folder}") as writer:
            writer.add_scalar("loss", 1)
    train("ours/train", 0.1, [0.5])
    train("ours/test", 0.1, [0.5])
    names = [row["name"] for row in strict(command("ls", "--json").out)]
    assert names == ["keras", "ours/test", "ours/train", "tries/test", "tries/val", *folders[3:]]


def test_ls_and_show_in_s3(command, bucket):
    train("a", 0.1, [0.5], storage_location=f"{bucket.url}/p")
    train("sweep/3", 0.2, [0.75], storage_location=f"{bucket.url}/p")
    assert cells(command("ls", f"{bucket.url}/p").out)[1:] == [
        ["a", "finished", "epoch 0", "0.5", "0.1"],
        ["sweep/3", "finished", "epoch 0", "0.75", "0.2"],
    ]
    assert strict(command("show", f"{bucket.url}/p/a", "--json").out)["unsynced"] is None
    assert strict(command("show", "runs/a", "--json").out)["unsynced"] == {
        f"{bucket.url}/p/a": None
    }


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
    report = strict(command("show", RUN, "--json", "--tag=l*").out)
    assert report["scalars"]["loss"]["last"] == {"step": 2, "value": "NaN"}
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
    synced = strict(command("sync", "runs/b", "nowhere", "--json", expect=2).out)
    assert synced[0] == {"run": "runs/b", "unsynced": [], "error": None}
    assert "not a run folder" in synced[1]["error"]
    assert "lacks" not in command("show", "runs/b").out


def test_show_with_a_damaged_manifest(command):
    train("a", 0.1, [0.5])
    Path("runs/a/run.json").write_text("{")
    printed = command("show", "runs/a", "--json")
    report = strict(printed.out)
    assert (report["status"], report["unsynced"]) == ("unknown", None)
    assert report["scalars"]["valid/accuracy"]["last"] == {"step": 0, "value": 0.5}
    assert "run.json is missing or damaged" in printed.err


class Up(sglog.Backend):
    name = "up"

    def write(self, record):
        pass


@pytest.fixture
def noted():
    """A run with each kind of note."""
    train("a", 0.1, [0.5], backends=[Up()], storage_location="store")
    folder = Path("runs/a")
    (folder / "last.ckpt").write_text("abc")
    entry = trainer_checkpoints.Entry(1.0, "trainer", rotates=True, sizes={".": 3})
    trainer_checkpoints.write(folder, {"last.ckpt": entry})
    return folder


def retyped(value):
    """Copies in each of which one part, at any depth, has another type."""
    others = (None, "text", 0.5, 10**400, [None], {"key": None})
    yield from (other for other in others if type(other) is not type(value))
    if isinstance(value, dict):
        for key in value.keys() - {"launches"}:  # many fields, of which none is read
            yield from ({**value, key: part} for part in retyped(value[key]))
    elif isinstance(value, list):
        for at, item in enumerate(value):
            yield from ([*value[:at], part, *value[at + 1 :]] for part in retyped(item))


def test_a_wrongly_typed_field_hides_no_value(command, noted):
    files = list(noted.rglob("*.json"))
    assert len(files) == 6
    for file in files:
        whole = file.read_text()
        for text in [*map(json.dumps, retyped(json.loads(whole))), "[" * 100_000]:
            file.write_text(text)
            rows = cells(command("show", noted).out)
            assert ["valid/accuracy", "epoch", "1", *["0.5", "0"] * 3] in rows, text
            assert cells(command("ls").out)[1][2:] == ["epoch 0", "0.5"], text
        file.write_text(whole)


def test_a_wrongly_typed_note_costs_a_sync_or_a_resume_nothing(noted, monkeypatch, capsys):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    shutil.copytree(noted, "whole")
    for file in noted.rglob("*.json"):
        for number, value in enumerate(retyped(json.loads(file.read_text()))):
            if number % 5 and file.name != "run.json":  # each field still gets one wrong type
                continue
            file.write_text(json.dumps(value))
            main(["sync", str(noted)])
            said = capsys.readouterr()
            assert "arrived" in said.out or re.search("damaged|Upgrade|Unknown logger", said.err)
            if file.name != "run.json":
                file.write_text(json.dumps(value))
                options = {"resumed": True, "strict": True, "backends": [Up()]}
                with sglog.TensorBoardLogger("p", "a", "store", **options) as logger:
                    logger.add_scalar("valid/accuracy", 1)
                assert sglog.read_run(noted).scalars("valid/accuracy").values[0] == 0.5, value
            shutil.rmtree(noted)
            shutil.copytree("whole", noted)


@pytest.mark.parametrize(
    ("file", "change", "warning"),
    [
        ("run.json", {"status": 1}, "run.json is missing or damaged"),
        ("run.json", {"earlier_run_ns": "x"}, "run.json is missing or damaged"),
        ("run.json", {"settings": None}, "cannot tell what is synced"),
        (".sglog/mirrors/*", {"name": None}, "a note in .sglog/mirrors is damaged"),
        (".sglog/trainer_checkpoints.json", {"last.ckpt": []}, "skipped 'last.ckpt'"),
    ],
)
def test_show_warns_of_what_a_wrong_type_hides(command, noted, file, change, warning):
    assert not command("show", noted).err
    (path,) = noted.glob(file)
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    assert warning in command("show", noted).err


def test_export_is_exact(command):
    with sglog.TensorBoardLogger() as logger:
        for value in (1 / 3, -1e-300, math.nan, -math.inf):
            logger.add_scalar('a,"b"\né', value)
    columns = ["tag", "axis", "step", "time", "value"]
    expected = [{key: record[key] for key in columns} for record in records()]
    as_text = [{key: str(value) for key, value in row.items()} for row in expected]
    assert list(csv.DictReader(io.StringIO(command("export", RUN).out))) == as_text
    lines = command("export", RUN, "--json").out
    assert list(map(strict, lines.splitlines())) == expected
    for name in ("x.jsonl", "x.JSON"):
        assert command("export", RUN, "-o", name) == ("", "")
        assert Path(name).read_text() == lines
    empty = command("export", RUN, "--kind=text")
    assert empty.out == "tag,axis,step,time,value\n" and "has no text" in empty.err


def test_export_keeps_text_as_text(command):
    risky = ["=1+1", "+1", "-2+3", "@SUM(A1)", "\t=1", " =1", "'quoted", "007", "1e5", "3/4"]
    risky += ["$5", "(5)", "True", "false"]
    with sglog.TensorBoardLogger() as logger:
        for text in [*risky, "a;=1", "3d", "true label"]:
            logger.add_text(text, text, sglog.Step(text, -1))
    printed = command("export", RUN, "--kind=text").out
    rows = list(csv.DictReader(io.StringIO(printed)))
    assert {row["tag"] for row in rows} == {
        "a;=1",
        "3d",
        "true label",
        *(f"'{text}" for text in risky),
    }
    assert all(row["tag"] == row["axis"] == row["value"] and row["step"] == "-1" for row in rows)
    assert '"a;=1"' in printed


def test_export_does_not_search_all_steps_for_each_text(command, monkeypatch):
    with sglog.TensorBoardLogger() as logger:
        for number, step in enumerate([*range(300), *range(100, 200)]):
            logger.add_text("note", f"text {number}", step)
    looks, points = [], Series.points.fget
    monkeypatch.setattr(Series, "points", property(lambda self: looks.append(1) or points(self)))
    rows = map(strict, command("export", RUN, "--kind=text", "--json").out.splitlines())
    expected = [f"text {number}" for number in [*range(100), *range(300, 400)]]
    assert [(row["step"], row["value"]) for row in rows] == list(enumerate(expected))
    assert len(looks) < 10


def test_export_to_a_reader_that_leaves():
    train("a", 0.1, range(20_000))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-m", "sglog", "export", "runs/a"], **pipes) as export:
        assert export.stdout.readline() == b"tag,axis,step,time,value\n"
        export.stdout.close()
        assert (export.stderr.read(), export.wait()) == (b"", 141)


@pytest.fixture
def hostile():
    with sglog.TensorBoardLogger() as logger:
        logger.add_config("hp", {HOSTILE: HOSTILE})
        logger.add_scalar(HOSTILE, 1, sglog.Step(HOSTILE, 0))


@posix_only
def test_a_run_cannot_steer_the_terminal(hostile):
    shutil.copytree(RUN, f"runs/{HOSTILE}")
    Path(f"runs/{HOSTILE}/records.0.jsonl").write_text("damage\n")
    shown = on_terminal(f"""
        from sglog.cli import main
        main(["ls"]), main(["show", {f"runs/{HOSTILE}"!r}]), main(["export", {str(RUN)!r}])
    """)
    assert "damaged line 1" in shown and r"\x1b[2J\n\u202e" in shown
    assert "\x1b" not in shown and "\u202e" not in shown


def test_an_ascii_locale(hostile):
    code = (
        f"from sglog.cli import main; main(['ls']); main(['export', {str(RUN)!r}, '-o', 'x.csv'])"
    )
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert r"\xe9" in python("-c", code, **locale).stdout
    assert HOSTILE in Path("x.csv").read_text("utf-8")


def test_plot(command, runs):
    flags = ["--tag=valid/*", "--smooth=0.5", "--log-y", "--json"]
    report = strict(command("plot", "runs", "runs/a/", *flags, "-o", "out/x.png").out)
    chart = {"tag": "valid/accuracy", "axis": "epoch", "runs": ["a", "b", "sweep/3", "old"]}
    assert report["charts"] == [chart]
    picture = np.asarray(Image.open("out/x.png").convert("RGB"))
    below_the_legend = picture[len(picture) // 8 :]
    for color in [(31, 119, 180), (255, 127, 14), (44, 160, 44), (214, 39, 40)]:
        assert (below_the_legend == color).all(axis=2).any()


def test_plot_tells_the_lone_points_of_many_runs_apart():
    lines = [
        curves.Line(str(run), "x", "step", (np.zeros(1), np.ones(1)), None, np.zeros(0))
        for run in range(40)
    ]
    figure = chart._figure([curves.Panel("x", "step", lines)], [n.run for n in lines], False)
    assert len({(line.get_color(), line.get_marker()) for line in figure.axes[0].lines}) == 40


def test_plot_writes_plain_numbers_on_a_logarithmic_scale(command):
    train("a", 0.1, [0.6, 0.2])
    command("plot", "runs", "--log-y", "-o", "x.svg")
    assert r"<!-- $\mathdefault{0.4}$ -->" in Path("x.svg").read_text("utf-8")


def test_plot_keeps_axes_apart_and_names_as_they_are(command):
    with sglog.TensorBoardLogger(experiment_name="_a$b$") as logger:
        logger.add_scalar(r"$\nothing$", 1e308, EpochNumber(0))
        logger.add_scalar(r"$\nothing$", math.nan, 5)
    sglog.TensorBoardLogger(experiment_name="empty").close()
    printed = command("plot", "runs", "-o", "x.svg", "--json", "--log-y")
    assert [chart["axis"] for chart in strict(printed.out)["charts"]] == ["epoch", "global_step"]
    assert printed.err == "sglog: empty has none of these scalars\n"
    texts = re.findall("<!-- (.*) -->", Path("x.svg").read_text("utf-8"))
    assert {"_a$b$", r"$\nothing$"} <= set(texts)


def test_plot_draws_diagnostics_only_if_no_run_has_a_metric(command):
    def drawn():
        charts = strict(command("plot", "runs", "-o", "x.png", "--json").out)["charts"]
        return [chart["tag"] for chart in charts]

    with sglog.TensorBoardLogger(experiment_name="starting") as logger:
        logger.add_scalar("system/cpu", 1)
    assert drawn() == ["system/cpu"]
    train("a", 0.1, [0.5])
    assert drawn() == ["valid/accuracy"]


def test_plot_shows_the_middle_of_long_names(command):
    names = [f"resnet18_imagenet_adamw_lr{lr}_wd0.05_bs256_cosine_seed0" for lr in (0.1, 0.3)]
    tag = "activations/model.encoder.layers.10.self_attn.q_proj.weight"
    for name in names:
        with sglog.TensorBoardLogger(experiment_name=name) as logger:
            logger.add_scalar(tag, 1)
    command("plot", "runs", "-o", "x.svg")
    texts = re.findall("<!-- (.*) -->", Path("x.svg").read_text("utf-8"))
    assert set(names) <= set(texts) and tag in "".join(texts)


def test_a_tag_chooses_all_of_its_axes(command):
    with sglog.TensorBoardLogger() as logger:
        logger.add_scalar("loss", 1, 900)
        logger.add_scalar("loss", 2, EpochNumber(3))
        logger.add_scalar("loss (ema)", 3, 900)

    def exported(glob):
        rows = map(strict, command("export", RUN, "--tag", glob, "--json").out.splitlines())
        return [(row["axis"], row["value"]) for row in rows]

    assert exported("loss") == [("global_step", 1), ("epoch", 2)]
    assert exported("loss (epoch)") == [("epoch", 2)]
    shown = strict(command("show", RUN, "--tag=loss", "--json").out)
    assert list(shown["scalars"]) == ["loss", "loss (epoch)"]
    drawn = strict(command("plot", RUN, "--tag=loss", "-o", "x.png", "--json").out)
    assert [chart["axis"] for chart in drawn["charts"]] == ["epoch", "global_step"]


def test_smoothing_and_thinning():
    values = np.array([1, math.nan, 4, 4])
    np.testing.assert_allclose(curves.smoothed(values, 0.5), [1, math.nan, 3, 25 / 7])
    values = np.zeros(100_003)
    values[[777, 778, 100_001]] = math.nan, 9, -9
    steps, kept = curves.thinned(np.arange(len(values)), values)
    assert len(steps) < 5000 and (steps[0], steps[-1]) == (0, 100_002)
    assert (steps[kept.argmax()], steps[kept.argmin()]) == (778, 100_001)
