"""read_run, on run folders, remote storage and plain TensorBoard folders."""

import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from paths import FIXTURES
from processes import posix_only, run, start, wait_for
from readers import RUN, event_points, manifest, pixels, records
from tensorboard.compat.proto.summary_pb2 import Summary
from torch.utils.tensorboard import SummaryWriter

import sglog
from sglog import EpochNumber, read_run
from sglog.checkpoints import trainer_checkpoints
from sglog.format import journal, lock

V1 = FIXTURES / "v1/every_kind"
WHITE = np.ones((3, 2, 2))


def curve(read, tag, **axis):
    scalars = read.scalars(tag, **axis)
    return list(zip(scalars.steps.tolist(), scalars.values.tolist(), strict=True))


def line(**changes):
    fields = {"kind": "scalar", "tag": "x", "axis": "a", "step": 0, "time": 1.0, "value": 1.0}
    return json.dumps({**fields, **changes}, separators=(",", ":")).encode() + b"\n"


def folder_of(*lines):
    """A run whose records are exactly these."""
    RUN.mkdir(parents=True, exist_ok=True)
    shutil.copy(V1 / "run.json", RUN)
    (RUN / "records.0000000000001.jsonl").write_bytes(b"".join(lines))
    return RUN


def train(**options):
    with sglog.TensorBoardLogger(**options) as logger:
        logger.add_config("hp", {"lr": 0.1, "seed": 2**70})
        for epoch, accuracy in enumerate([0.1, 0.7, 0.7, 0.3]):
            logger.add_scalars({"accuracy": accuracy, "loss": 1 - accuracy}, EpochNumber(epoch))
            logger.add_scalar("batch_loss", epoch, epoch)
            logger.add_image("samples", WHITE * epoch / 3, global_step=epoch)
        logger.add_checkpoint("last", {"w": torch.ones(2)}, EpochNumber(3))


def test_the_first_format():
    read = read_run(V1)
    assert (read.name, read.status, read.location) == ("every_kind", "finished", str(V1))
    assert read.config == {"hyper_params": {"lr": 0.1, "net": {"sizes": [1, 2]}}}
    media = ["audio", "graph", "histogram", "image", "table", "text", "video"]
    assert read.tags == {"loss": "scalar", "diverged": "scalar", **{kind: kind for kind in media}}
    assert curve(read, "loss") == [(0, 0.5), (1, 0.25)]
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


@pytest.mark.parametrize("place", ["local", "folder", "s3"])
def test_a_run_reads_the_same_everywhere(place, request, warnings):
    storage = request.getfixturevalue("bucket").url if place == "s3" else "store"
    train(storage_location=storage)
    read = read_run(RUN if place == "local" else f"{storage}/experiment/")
    assert (read.name, read.status) == ("experiment", "finished")
    assert read.config == {"hp": {"lr": 0.1, "seed": 2**70}}
    assert read.last_steps == {"epoch": 3, "global_step": 3}
    assert read.last_values == {"accuracy": 0.3, "batch_loss": 3, "loss": 1 - 0.3}
    assert curve(read, "accuracy") == [(0, 0.1), (1, 0.7), (2, 0.7), (3, 0.3)]
    assert read.scalars("loss").times.tolist() == [r["time"] for r in records(tag="loss")]

    best = read.best("accuracy", "max")
    assert (best.axis, best.step, best.value) == ("epoch", 1, 0.7)
    assert best.metrics == {"accuracy": 0.7, "loss": 1 - 0.7}  # batch_loss is on another axis

    assert read.steps("samples") == [0, 1, 2, 3]
    assert pixels(read.media("samples", 1).read()).max() == 85
    assert pixels(read.download(read.media("samples").file, "out").read_bytes()).max() == 255
    (checkpoint,) = read.checkpoints.values()
    assert (checkpoint.name, checkpoint.axis, checkpoint.step) == ("last.pth", "epoch", 3)
    assert torch.load(read.download("last.pth", "out"))["w"].tolist() == [1, 1]
    with pytest.raises(FileNotFoundError, match="no file or folder named 'last'"):
        read.download("last", "out")
    assert not warnings()


def test_the_types_of_the_results_can_be_imported():
    read = read_run(V1)
    results = [read, read.scalars("loss"), read.best("loss", "min"), read.media("text")]
    results.append(read.checkpoints["ckpt_1.pth"])
    public = {name: getattr(sglog.reading, name) for name in sglog.reading.__all__}
    assert public == {"read_run": read_run, **{type(r).__name__: type(r) for r in results}}
    with pytest.raises(ImportError):
        from sglog.reading import Source  # noqa: F401


def test_reading_changes_nothing_and_needs_no_torch():
    train(storage_location="store")
    (RUN / "trap.pth").write_bytes(b"cos\nmkdir\n(S'unpickled'\ntR.")

    def state():
        return {path: path.stat().st_mtime_ns for path in [RUN, *RUN.rglob("*")]}

    before = state()
    run(f"""
        from sglog.cli import main
        read = sglog.read_run({str(RUN)!r})
        read.best("loss", "min"), read.media("samples").read(), read.download("trap.pth", "out")
        assert "trap.pth" in read.checkpoints
        assert main(["ls"]) == main(["show", read.location]) == main(["export", read.location]) == 0
        assert {{"torch", "boto3", "wandb", "pandas", "matplotlib"}}.isdisjoint(sys.modules)
    """)
    assert state() == before
    assert not Path("unpickled").exists()


def test_a_restart_supersedes_points_and_media():
    train()
    with sglog.TensorBoardLogger(resumed=True) as logger:
        logger.add_config("hp", {"lr": 0.2})
        logger.add_scalar("accuracy", 0.5, EpochNumber(1))
        logger.add_image("samples", WHITE, global_step=1)
    read = read_run(RUN)
    assert read.config == {"hp": {"lr": 0.2, "seed": 2**70}}
    assert curve(read, "accuracy") == [(0, 0.1), (1, 0.5)]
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
    assert curve(read_run(folder), "x") == expected


@settings(max_examples=25)
@given(
    tags=st.lists(st.text(min_size=1) | st.just(',"step":1'), min_size=1, max_size=3, unique=True),
    points=st.dictionaries(st.integers(1 - 2**62, 2**62 - 1), st.floats(width=32), min_size=1),
)
def test_any_point_comes_back_from_records_and_from_event_files(tags, points):
    shutil.rmtree("runs", ignore_errors=True)
    expected = sorted(points.items())
    with sglog.TensorBoardLogger() as logger:
        for step, value in expected:
            for tag in tags:
                logger.log({tag: value}, step)
            logger.add_text("a note in between", "text", step)
    shutil.copytree(RUN, "runs/events", ignore=shutil.ignore_patterns("*.json*"))
    for read in (read_run(RUN), read_run("runs/events")):
        assert [repr(curve(read, tag)) for tag in tags] == [repr(expected)] * len(tags)


def test_one_tag_on_two_axes_and_of_two_kinds():
    with sglog.TensorBoardLogger() as logger:
        logger.add_text("x", "a note", 5)
        logger.add_scalar("x", 1, 900)
        logger.add_scalar("x", 2, EpochNumber(2))
    read = read_run(RUN)
    assert read.last_values == {"x (scalar)": 1, "x (epoch)": 2}
    assert read.tags == {"x": "text", "x (scalar)": "scalar", "x (epoch)": "scalar"}
    assert curve(read, "x") == curve(read, "x (scalar)") == [(900, 1)]
    assert curve(read, "x", axis="epoch") == curve(read, "x (epoch)") == [(2, 2)]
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
    train()
    table = read_run(RUN).to_dataframe()
    assert list(table.columns) == ["tag", "axis", "step", "time", "value"]
    rows = [[r[key] for key in table.columns] for r in records(kind="scalar")]
    assert table.to_numpy().tolist() == sorted(rows)
    sglog.TensorBoardLogger(experiment_name="empty").close()
    assert read_run("runs/empty").to_dataframe().shape == (0, 5)


LIVE = """
    logger = sglog.TensorBoardLogger(storage_location="store")
    logger.add_scalar("x", 1)
    logger.flush()
    print("ready")
    time.sleep(200)
"""


def test_status_of_a_live_run_and_a_killed_one(monkeypatch):
    with start(LIVE):
        live = read_run(RUN)
        assert (live.status, curve(live, "x")) == ("running", [(0, 1)])
        wait_for(Path("store/experiment/run.json").exists)
        assert read_run("store/experiment").status == "unknown"
    assert manifest()["status"] == "running"
    assert read_run(RUN).status == "interrupted"
    with monkeypatch.context() as without_locks:
        without_locks.setattr(lock, "_try_lock", lambda *_: None)
        assert read_run(RUN).status == "unknown"
    sglog.TensorBoardLogger().close()
    (earlier,) = map(read_run, (RUN / "previous").iterdir())
    assert (earlier.status, curve(earlier, "x")) == ("interrupted", [(0, 1)])


def test_a_live_run_in_a_folder_named_previous():
    with sglog.TensorBoardLogger(checkpoints_dir_path="previous/baseline"):
        assert read_run("previous/baseline").status == "running"


def test_a_run_stays_as_it_was_when_opened(logger):
    logger.add_scalar("x", 1)
    logger.flush()
    early = read_run(RUN)
    logger.add_scalar("x", 2)
    logger.close()
    assert (early.status, early.last_values, curve(early, "x")) == ("running", {"x": 1}, [(0, 1)])
    assert curve(read_run(RUN), "x") == [(0, 1), (1, 2)]


def test_where_a_run_stands_comes_from_the_index_and_the_records_after_it(monkeypatch, warnings):
    monkeypatch.setattr(journal, "SEGMENT_BYTES", 500)
    with sglog.TensorBoardLogger() as logger:
        for step in range(40):
            logger.add_scalar("x", step)
            logger.flush()
    first, *_, last = (path for path in sorted(RUN.glob("records.*")) if path.stat().st_size)
    assert curve(read_run(RUN), "x") == [(step, step) for step in range(40)]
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
    assert curve(read, "x") == [(0, 1), (1, 2), (2, 1)]
    assert not warnings()


def test_a_damaged_manifest_and_a_newer_one(warnings):
    folder_of(line())
    (RUN / "run.json").write_text("{")
    assert (read_run(RUN).status, len(warnings())) == ("unknown", 1)
    (RUN / "run.json").write_text('{"format_version": 2}')
    with pytest.raises(sglog.LoggerError, match=r"format version 2.*Upgrade sglog"):
        read_run(RUN)


def test_bad_input(bucket):
    train()
    for location in ("runs", "nowhere", RUN / "run.json", f"{bucket.url}/nothing"):
        with pytest.raises(FileNotFoundError):
            read_run(location)
    for location in ("", "gs://bucket/run", "s3://"):
        with pytest.raises(ValueError, match="expected a path or s3"):
            read_run(location)
    with pytest.raises(TypeError, match="got None"):
        read_run(None)
    with pytest.raises(sglog.LoggerError, match=r"cannot read s3://no-such-bucket/x: NoSuchBucket"):
        read_run("s3://no-such-bucket/x")
    with pytest.raises(ValueError, match=r"no tag 'acuracy'\. Did you mean 'accuracy'\?"):
        read_run(RUN).scalars("acuracy")


@posix_only
def test_no_name_or_link_leads_out_of_a_folder():
    train()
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


def test_a_key_in_storage_cannot_leave_the_target(bucket, monkeypatch):
    train(storage_location=bucket.url)
    read = read_run(f"{bucket.url}/experiment")
    assert len(list(read.download("media", "out").rglob("*.png"))) == 4
    # S3 takes such a key, but MinIO does not.
    monkeypatch.setattr("sglog.storage.s3.S3Store.sizes", lambda _: {"a": 1, "../../escaped": 1})
    with pytest.raises(ValueError, match="not a path inside"):
        read.download("media", "other")
    assert not Path("other").exists()


def test_checkpoints_are_those_that_are_there():
    train()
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
    train(storage_location="store", save_logs_remote=False)
    read = read_run("store/experiment")
    assert (read.status, read.config["hparams"]["lr"]) == ("finished", 0.1)
    assert curve(read, "accuracy") == event_points("accuracy")
    assert list(read.checkpoints) == ["last.pth"]
    assert "has no records" in warnings()[0]


def test_a_plain_tensorboard_folder(warnings):
    with SummaryWriter("old", filename_suffix=".a") as writer:
        for step in range(5):
            writer.add_scalar("loss", step / 3, step, walltime=100 + step)
            writer.add_scalar("tensor", step, step, new_style=True)
            writer.add_scalar("double", step / 3, step, new_style=True, double_precision=True)
            writer.add_scalars("top/k", {"1": step, "5": -step}, step)
        writer.add_image("image", WHITE)
        writer.add_text("text", "no scalar")
        writer.add_hparams({"lr": 0.5, "batch": 32, "act": "relu"}, {"final": 1})
    with SummaryWriter("old/valid") as writer:
        writer.add_scalar("loss", math.inf, 0)
    Path("old/run.json").write_text('{"written by": "another tool"}')
    read = read_run("old")
    assert read.status == "unknown"
    names = ["double", "final", "loss", "tensor", "top/k/1", "top/k/5", "valid/loss"]
    assert list(read.tags) == names
    assert repr(read.config) == "{'hparams': {'act': 'relu', 'batch': 32, 'lr': 0.5}}"
    assert curve(read, "loss") == event_points("loss", "old")
    assert read.scalars("loss").times.tolist() == [100, 101, 102, 103, 104]
    assert curve(read, "tensor") == curve(read, "top/k/1") == [(step, step) for step in range(5)]
    assert curve(read, "double") == [(step, step / 3) for step in range(5)]
    assert curve(read, "valid/loss") == [(0, math.inf)]

    with SummaryWriter("old", filename_suffix=".b") as writer:
        writer.add_scalar("tensor", 9, 2, new_style=True)
    # Within one second, torch's file number 10 would sort before its number 9.
    next(Path("old").glob("*.b")).rename("old/events.out.tfevents.9999999999")
    assert curve(read_run("old"), "tensor") == [(0, 0), (1, 1), (2, 9)]
    assert not warnings()


def test_a_keras_folder_is_one_run():
    for part, value in {"train": 0.5, "validation": 0.75}.items():
        tensor = {"dtype": "DT_FLOAT", "tensor_content": np.float32(value).tobytes()}
        metadata = {"plugin_data": {"plugin_name": "scalars"}}
        summary = Summary(value=[{"tag": "epoch_loss", "tensor": tensor, "metadata": metadata}])
        with SummaryWriter(f"fit/{part}") as writer:
            writer.file_writer.add_summary(summary, 3)
    read = read_run("fit")
    assert read.last_values == {"train/epoch_loss": 0.5, "validation/epoch_loss": 0.75}
    assert curve(read_run("fit/train"), "epoch_loss") == [(3, 0.5)]


def test_torchs_own_subfolders_in_a_part_of_a_run():
    with SummaryWriter("fit/train") as writer:
        writer.add_scalars("top/k", {"1": 1, "5": 5})
        writer.add_hparams({"lr": 0.5}, {"final": 2})
    assert read_run("fit").last_values == {"train/final": 2, "train/top/k/1": 1, "train/top/k/5": 5}


@pytest.mark.parametrize("part", ["length", "payload", "torn end"])
def test_a_damaged_event_file(part, warnings):
    with SummaryWriter("old") as writer:
        for step in range(1, 6):
            writer.add_scalar("x", step, step)
    (path,) = Path("old").iterdir()
    data = bytearray(path.read_bytes())
    offset = 0
    for _ in range(3):  # the file's version, and two points
        offset += int.from_bytes(data[offset : offset + 8], "little") + 16
    if part == "torn end":
        del data[-3:]
    else:
        data[offset + (6 if part == "length" else 20)] ^= 1
    path.write_bytes(data)
    assert read_run("old").steps("x") == ([1, 2, 3, 4] if part == "torn end" else [1, 2, 4, 5])
    located = f"sglog: {path.absolute()}: skipped a damaged record at byte {offset}"
    assert warnings() == ([] if part == "torn end" else [located])
