"""`sglog export`."""

import csv
import io
import math
from pathlib import Path

from readers import RUN, records, strict_json
from torch.utils.tensorboard import SummaryWriter

import sglog
from sglog.reading.history import Series


def test_export_is_exact(command):
    with sglog.TensorBoardLogger() as logger:
        for value in (1 / 3, -1e-300, math.nan, -math.inf):
            logger.add_scalar('a,"b"\né', value)
    columns = ["tag", "axis", "step", "time", "value"]
    expected = [{key: record[key] for key in columns} for record in records(kind="scalar")]
    as_text = [{key: str(value) for key, value in row.items()} for row in expected]
    assert list(csv.DictReader(io.StringIO(command("export", RUN).out))) == as_text
    lines = command("export", RUN, "--json").out
    assert list(map(strict_json, lines.splitlines())) == expected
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
    rows = map(strict_json, command("export", RUN, "--kind=text", "--json").out.splitlines())
    expected = [f"text {number}" for number in [*range(100), *range(300, 400)]]
    assert [(row["step"], row["value"]) for row in rows] == list(enumerate(expected))
    assert len(looks) < 10


def test_export_gives_the_rows_of_tables_and_the_layers_of_pictures(command):
    boxes = sglog.Boxes([[0.1, 0, 2, math.inf]], ["007"])
    picture = sglog.Image([[0, 9]], boxes=boxes, masks=[[1, -1]])
    with sglog.TensorBoardLogger() as logger:
        logger.add_table("a", {"step": [-1, 2], "text": ["=1", None]}, 7)
        logger.add_table("b", [{"text": "x", "picture": picture}])
        logger.add_image("c", picture)
    header, *rows = csv.reader(io.StringIO(command("export", RUN, "--kind=table").out))
    assert header == ["tag", "axis", "step", "time", "step (table)", "text", "picture"]
    assert [[row[2], *row[4:6]] for row in rows] == [
        ["7", "-1", "'=1"],
        ["7", "2", ""],
        ["0", "", "x"],
    ]
    first, _, last = map(
        strict_json, command("export", RUN, "--kind=table", "--json").out.splitlines()
    )
    assert first["value"] == {"step": -1, "text": "=1"}
    image = strict_json(command("export", RUN, "--kind=image", "--json").out)["value"]
    for value in (image, last["value"]["picture"], strict_json(rows[2][6])):
        assert (RUN / value["file"]).is_file() and value["masks"] == {"mask": [[1, -1]]}
        layer = {"boxes": [[0.1, 0, 2, "Infinity"]], "labels": ["007"], "scores": None}
        assert value["boxes"] == {"boxes": layer}


def test_export_takes_several_runs(command):
    def exported(*words, expect=0):
        return list(csv.DictReader(io.StringIO(command("export", *words, expect=expect).out)))

    for name, tag in {"=a": "x", "b": "y", "b/inner": "x"}.items():
        with sglog.TensorBoardLogger(experiment_name=name) as logger:
            logger.add_scalar(tag, len(name))
            logger.add_table("table", {"run": [name], tag: [1]})
    everything = exported("runs")
    assert list(everything[0]) == ["run", "tag", "axis", "step", "time", "value"]
    named = [(row["run"], row["value"]) for row in everything]
    assert named == [("'=a", "2.0"), ("b", "1.0"), ("b/inner", "7.0")]
    assert exported("runs/=a", "runs/b", "runs/b/inner") == everything
    line = strict_json(command("export", "runs", "--tag=y", "--json").out)
    assert (line["run"], line["tag"], line["value"]) == ("b", "y", 1)
    table = exported("runs", "--kind=table")[1]
    assert [table[key] for key in ("run", "run (table)", "x", "y")] == ["b", "b", "", "1"]

    alone = command("export", "runs/b")
    assert alone.out.startswith("tag,") and alone.out.count("\n") == 2
    assert "holds other runs too" in alone.err
    Path("runs/=a/run.json").write_text('{"format_version": 99}')
    assert exported("runs", expect=1) == everything[1:]


def test_a_tensorboard_folder_is_one_run_with_all_of_its_subfolders(command):
    for folder in (".", "a", "b/c", "media"):
        with SummaryWriter(f"logs/{folder}") as writer:
            writer.add_scalar("loss", 1)
    printed = command("export", "logs")
    header, *lines = csv.reader(io.StringIO(printed.out))
    assert header == ["tag", "axis", "step", "time", "value"] and not printed.err
    assert [line[0] for line in lines] == ["a/loss", "b/c/loss", "loss", "media/loss"]
