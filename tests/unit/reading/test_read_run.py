"""`read_run` on run folders."""

import json
import math
import shutil
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from paths import FIXTURES
from processes import posix_only
from readers import RUN, event_points, pixels, read_points, records
from small_runs import WHITE, four_epochs

import sglog
from sglog import EpochNumber, read_run
from sglog.checkpoints import trainer_checkpoints
from sglog.format import journal

V1 = FIXTURES / "v1/every_kind"


def line(**changes):
    fields = {"kind": "scalar", "tag": "x", "axis": "a", "step": 0, "time": 1.0, "value": 1.0}
    return json.dumps({**fields, **changes}, separators=(",", ":")).encode() + b"\n"


def folder_of(*lines):
    """A run whose records are exactly these."""
    RUN.mkdir(parents=True, exist_ok=True)
    shutil.copy(V1 / "run.json", RUN)
    (RUN / "records.0000000000001.jsonl").write_bytes(b"".join(lines))
    return RUN


def test_the_first_format():
    read = read_run(V1)
    assert (read.name, read.status, read.location) == ("every_kind", "finished", str(V1))
    assert read.config == {"hyper_params": {"lr": 0.1, "net": {"sizes": [1, 2]}}}
    media = ["audio", "graph", "histogram", "image", "table", "text", "video"]
    assert read.tags == {"loss": "scalar", "diverged": "scalar", **{kind: kind for kind in media}}
    assert read_points(read, "loss") == [(0, 0.5), (1, 0.25)]
    assert math.isnan(read.last_values["diverged"])
    assert {n: c.step for n, c in read.checkpoints.items()} == {
        "ckpt_1.pth": 1,
        "ckpt_latest.pth": 0,
    }
    assert read.media("text").value == "hello"
    assert read.media("histogram", 0).value["counts"] == [1, 2]
    assert read.media("image").meta["caption"] == "white"
    assert read.media("audio").read().startswith(b"RIFF")
    with pytest.raises(ValueError, match="has no file"):
        read.media("text").read()


def test_the_types_of_the_results_can_be_imported():
    read = read_run(V1)
    results = [read, read.scalars("loss"), read.best("loss", "min"), read.media("text")]
    results += [read.checkpoints["ckpt_1.pth"], sglog.read_runs(V1)]
    public = {name: getattr(sglog.reading, name) for name in sglog.reading.__all__}
    functions = {"read_run": read_run, "read_runs": sglog.read_runs}
    assert public == {**functions, **{type(r).__name__: type(r) for r in results}}
    with pytest.raises(ImportError):
        from sglog.reading import Source  # noqa: F401


def test_a_restart_supersedes_points_and_media():
    four_epochs()
    with sglog.TensorBoardLogger(resumed=True) as logger:
        logger.add_config("hp", {"lr": 0.2})
        logger.add_scalar("accuracy", 0.5, EpochNumber(1))
        logger.add_image("samples", WHITE, global_step=1)
    read = read_run(RUN)
    assert read.config == {"hp": {"lr": 0.2, "seed": 2**70}}
    assert read_points(read, "accuracy") == [(0, 0.1), (1, 0.5)]
    assert read.best("accuracy", "max").value == 0.5
    assert read.steps("samples") == [0, 1]
    assert pixels(read.media("samples", 1).read()).min() == 255
    with pytest.raises(ValueError, match="nothing at step 2"):
        read.media("samples", 2)


@settings(max_examples=50)
@given(st.lists(st.integers(-3, 8) | st.just(2**62 - 1), min_size=1))
def test_the_documented_rule_for_superseded_points(steps):
    expected = []
    for number, step in enumerate(steps):
        expected = [point for point in expected if point[0] < step] + [(step, number)]
    folder = folder_of(*(line(step=step, value=float(n)) for n, step in enumerate(steps)))
    assert read_points(read_run(folder), "x") == expected


def test_one_tag_on_two_axes_and_of_two_kinds():
    with sglog.TensorBoardLogger() as logger:
        logger.add_text("x", "a note", 5)
        logger.add_scalar("x", 1, 900)
        logger.add_scalar("x", 2, EpochNumber(2))
    read = read_run(RUN)
    assert read.last_values == {"x (scalar)": 1, "x (epoch)": 2}
    assert read.tags == {"x": "text", "x (scalar)": "scalar", "x (epoch)": "scalar"}
    assert read_points(read, "x") == read_points(read, "x (scalar)") == [(900, 1)]
    assert read_points(read, "x", axis="epoch") == read_points(read, "x (epoch)") == [(2, 2)]
    assert read.media("x").value == "a note"
    with pytest.raises(ValueError, match="only as text on the axis 'global_step' and as scalar"):
        read.scalars("x", axis="tokens")


def test_a_missing_step_names_the_series_that_has_the_media():
    with sglog.TensorBoardLogger() as logger:
        logger.add_scalar("x", 1, 900)
        logger.add_text("x", "a note", 5)
    read = read_run(RUN)
    with pytest.raises(ValueError, match=r"steps\('x \(text\)'\) lists"):
        read.media("x", 900)
    assert (read.steps("x"), read.steps("x (text)")) == ([900], [5])


def test_best_with_values_that_are_not_finite():
    values = ["NaN", "Infinity", "NaN"]
    lines = [line(step=step, value=value) for step, value in enumerate(values)]
    read = read_run(folder_of(*lines, line(tag="nan", value="NaN")))
    assert read.best("x", "min").step == read.best("x", "max").step == 1
    with pytest.raises(ValueError, match="all of its values are NaN"):
        read.best("nan", "min")
    with pytest.raises(ValueError, match="'min' or 'max'"):
        read.best("x", "highest")


def test_to_dataframe():
    four_epochs()
    table = read_run(RUN).to_dataframe()
    assert list(table.columns) == ["tag", "axis", "step", "time", "value"]
    rows = [[r[key] for key in table.columns] for r in records(kind="scalar")]
    assert table.to_numpy().tolist() == sorted(rows)
    sglog.TensorBoardLogger(experiment_name="empty").close()
    assert read_run("runs/empty").to_dataframe().shape == (0, 5)


def test_a_live_run_in_a_folder_named_previous():
    with sglog.TensorBoardLogger(checkpoints_dir_path="previous/baseline"):
        assert read_run("previous/baseline").status == "running"


def test_a_run_stays_as_it_was_when_opened(logger):
    logger.add_scalar("x", 1)
    logger.flush()
    early = read_run(RUN)
    logger.add_scalar("x", 2)
    logger.close()
    assert (early.status, early.last_values, read_points(early, "x")) == (
        "running",
        {"x": 1},
        [(0, 1)],
    )
    assert read_points(read_run(RUN), "x") == [(0, 1), (1, 2)]


def test_where_a_run_stands_comes_from_the_index_and_the_records_after_it(monkeypatch, warnings):
    monkeypatch.setattr(journal, "SEGMENT_BYTES", 500)
    with sglog.TensorBoardLogger() as logger:
        for step in range(40):
            logger.add_scalar("x", step)
            logger.flush()
    first, *_, last = (path for path in sorted(RUN.glob("records.*")) if path.stat().st_size)
    assert read_points(read_run(RUN), "x") == [(step, step) for step in range(40)]
    first.write_bytes(b"never read\n")
    count = last.read_bytes().count(b"\n")
    with last.open("ab") as file:
        file.write(line(axis="global_step", step=40, value=0.5) + b"?\n")
    read = read_run(RUN)
    assert (read.last_values, read.last_steps) == ({"x": 0.5}, {"global_step": 40})
    assert warnings() == [f"sglog: {last.absolute()}: skipped a damaged line {count + 2}"]
    (RUN / ".sglog/index.json").write_text('{"end": 3}')
    assert read_run(RUN).last_values == {"x": 0.5}


DAMAGED = {
    "cut": line()[:30] + b"\n",
    "zeros": b"\0\0\0\xff\n",
    "no object": b"[1]\n",
    "two in one": line(step=1).rstrip() + b"," + line(step=1),
    "nested": b"[" * 100_000 + b"\n",
    "no value": b'{"kind":"scalar","tag":"x","axis":"a","step":1,"time":1}\n',
    "text value": line(value="1.5"),
    "bool value": line(value=True),
    "list value": line(value=[1]),
    "fractional step": line(step=0.5),
    "huge step": line(step=2**63),
    "bool step": line(step=True),
    "no number": line().replace(b"1.0}", b"1..0}"),
    "no time": line(time=None),
    "number tag": line(tag=3),
    "list axis": line(axis=[]),
    "config": line(kind="config", value=[1]),
    "no path": line(kind="image"),
    "path upwards": line(kind="image", path="../../secret"),
    "absolute path": line(kind="image", path="/secret"),
}


@pytest.mark.parametrize("damage", DAMAGED)
def test_a_damaged_line_is_skipped_and_located(damage, warnings):
    before = [line(step=step) for step in range(1000)]
    read = read_run(folder_of(*before, DAMAGED[damage], line(step=1000)))
    assert (read.tags, read.steps("x")) == ({"x": "scalar"}, list(range(1001)))
    (warning,) = warnings()
    assert warning.endswith("records.0000000000001.jsonl: skipped a damaged line 1001")


def test_what_is_not_damage(warnings):
    unknown = [b'{"kind":"hologram"}\n', b"\n", line(step=1, value=2, novel=True)]
    odd_name = line(kind="file", tag="\udcff", path="\udcff")
    reformatted = line(step=2).replace(b":", b": ").replace(b"\n", b"\r\n")
    read = read_run(folder_of(line(), *unknown, odd_name, reformatted, line(step=3)[:-1]))
    assert read_points(read, "x") == [(0, 1), (1, 2), (2, 1)]
    assert not warnings()


def test_a_damaged_manifest_and_a_newer_one(warnings):
    folder_of(line())
    (RUN / "run.json").write_text("{")
    assert (read_run(RUN).status, len(warnings())) == ("unknown", 1)
    (RUN / "run.json").write_text('{"format_version": 2}')
    with pytest.raises(sglog.LoggerError, match=r"format version 2.*Upgrade sglog"):
        read_run(RUN)


@posix_only
def test_no_name_or_link_leads_out_of_a_folder():
    four_epochs()
    secret = Path("secret").absolute()
    secret.write_text("secret")
    Path("link").symlink_to(RUN)
    read = read_run("link")
    assert read.name == "link"
    assert read.media("samples").read().startswith(b"\x89PNG")
    (RUN / read.media("samples").file).unlink()
    (RUN / read.media("samples").file).symlink_to(secret)
    with pytest.raises(ValueError, match="through a link"):
        read.media("samples").read()
    for name in ("../../secret", str(secret), "media"):
        with pytest.raises(ValueError, match=r"not a path inside|through a link"):
            read.download(name, "out")
    assert not Path("out").exists()

    Path("out").mkdir()
    Path("out/last.pth").symlink_to(secret)
    with pytest.raises(ValueError, match="through a link"):
        read.download("last.pth", "out")
    assert secret.read_text() == "secret"


def test_checkpoints_are_those_that_are_there():
    four_epochs()
    with sglog.TensorBoardLogger(keep_last=1) as logger:  # last.pth stays, but is the earlier run's
        for step in (1, 2):
            logger.add_checkpoint(None, {"step": step}, step)
        logger.add_checkpoint("replaced", {}, 7)
    torch.save({"other": "weights"}, RUN / "replaced.pth")
    (RUN / "checkpoints/checkpoint-5").mkdir(parents=True)
    (RUN / "checkpoints/checkpoint-5/model").write_text("abc")
    entry = trainer_checkpoints.Entry(1.0, "trainer", rotates=True, sizes={"model": 3})
    trainer_checkpoints.write(RUN, {f"checkpoints/checkpoint-{n}": entry for n in (4, 5)})
    steps = {name: item.step for name, item in read_run(RUN).checkpoints.items()}
    assert steps == {"checkpoints/checkpoint-5": None, "ckpt_2.pth": 2, "replaced.pth": None}


def test_a_run_stored_without_its_logs(warnings):
    four_epochs(storage_location="store", save_logs_remote=False)
    read = read_run("store/experiment")
    assert (read.status, read.config["hparams"]["lr"]) == ("finished", 0.1)
    assert read_points(read, "accuracy") == event_points("accuracy")
    assert list(read.checkpoints) == ["last.pth"]
    assert "has no records" in warnings()[0]
