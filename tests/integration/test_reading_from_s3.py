"""`read_run` and the `sglog` command on runs in remote storage."""

from pathlib import Path

import pytest
import torch
from cli_runs import train, without_times
from processes import wait_for
from readers import RUN, pixels, read_points, records, strict_json
from small_runs import four_epochs

import sglog
from sglog import read_run
from sglog.reading.live import LiveRun


def test_ls_and_show_in_s3(command, bucket):
    train("a", 0.1, [0.5], storage_location=f"{bucket.url}/p")
    train("sweep/3", 0.2, [0.75], storage_location=f"{bucket.url}/p")
    assert without_times(command("ls", f"{bucket.url}/p").out)[1:] == [
        ["a", "finished", "epoch 0", "0.5", "0.1"],
        ["sweep/3", "finished", "epoch 0", "0.75", "0.2"],
    ]
    assert strict_json(command("show", f"{bucket.url}/p/a", "--json").out)["unsynced"] is None
    assert strict_json(command("show", "runs/a", "--json").out)["unsynced"] == {
        f"{bucket.url}/p/a": None
    }


@pytest.mark.parametrize("place", ["local", "folder", "s3"])
def test_a_run_reads_the_same_everywhere(place, request, warnings):
    storage = request.getfixturevalue("bucket").url if place == "s3" else "store"
    four_epochs(storage_location=storage)
    read = read_run(RUN if place == "local" else f"{storage}/experiment/")
    assert (read.name, read.status) == ("experiment", "finished")
    assert read.config == {"hp": {"lr": 0.1, "seed": 2**70}}
    assert read.last_steps == {"epoch": 3, "global_step": 3}
    assert read.last_values == {"accuracy": 0.3, "batch_loss": 3, "loss": 1 - 0.3}
    assert read_points(read, "accuracy") == [(0, 0.1), (1, 0.7), (2, 0.7), (3, 0.3)]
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


def test_bad_input(bucket):
    four_epochs()
    for location in ("runs", "nowhere", RUN / "run.json", f"{bucket.url}/nothing"):
        with pytest.raises(FileNotFoundError):
            read_run(location)
    for location in ("", "nope://bucket/run", "s3://"):
        with pytest.raises(ValueError, match=r"expected (a path|a folder|s3://bucket)"):
            read_run(location)
    with pytest.raises(TypeError, match="got None"):
        read_run(None)
    with pytest.raises(sglog.LoggerError, match=r"cannot read s3://no-such-bucket/x: NoSuchBucket"):
        read_run("s3://no-such-bucket/x")
    with pytest.raises(ValueError, match=r"no tag 'acuracy'\. Did you mean 'accuracy'\?"):
        read_run(RUN).scalars("acuracy")


def test_a_key_in_storage_cannot_leave_the_target(bucket, monkeypatch):
    four_epochs(storage_location=bucket.url)
    read = read_run(f"{bucket.url}/experiment")
    assert len(list(read.download("media", "out").rglob("*.png"))) == 4
    # S3 takes such a key, but MinIO does not.
    files = dict.fromkeys(["a", "../../escaped"], sglog.storage.StoredFile(1, ""))
    monkeypatch.setattr("sglog.storage.s3.S3Store.files", lambda _: files)
    with pytest.raises(ValueError, match="not a path inside"):
        read.download("media", "other")
    assert not Path("other").exists()


def test_a_sweep_and_a_live_run_in_s3(command, bucket):
    root = f"{bucket.url}/p"
    train("0", 0.1, [0.5], storage_location=root)
    with sglog.TensorBoardLogger(experiment_name="1", storage_location=root) as logger:
        followed = LiveRun(f"{root}/1")

        def points():
            return [len(curve.steps) for curve in followed.look().curves.values()]

        for step in range(2):
            logger.add_scalar("loss", step, step)
            logger.upload()
            wait_for(lambda count=step + 1: points() == [count])
        assert followed.look().status == "unknown"
        logger.alert("slow")
        logger.add_summary({"result": 3})
    last = strict_json(command("tail", f"{root}/1", "--json").out)
    assert (last["status"], last["last"], last["summary"]) == (
        "finished",
        {"loss": 1},
        {"result": 3},
    )
    assert last["alerts"][0]["title"] == "slow"
    remote, local = (sglog.read_runs(at).to_dataframe() for at in (root, "runs"))
    assert remote.drop(columns="location").equals(local.drop(columns="location"))
    assert remote["alerts"].tolist() == [0, 1]
    assert command("export", root).out == command("export", "runs").out
