"""A field of the wrong type, in each JSON file of a run folder in turn."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from cli_runs import cells, train, without_times

import sglog
from sglog.checkpoints import trainer_checkpoints
from sglog.cli import main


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
            assert without_times(command("ls").out)[1][2:] == ["epoch 0", "0.5"], text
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
