"""Remote storage, each test against S3 and against a folder."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from processes import on_terminal, posix_only, sync, wait_for
from readers import RUN, event_points, manifest, points, wandb_points
from s3_server import HAS_MINIO
from stored_runs import local_files, log_a_bit

import sglog
from sglog.storage.folder import FolderStore

pytestmark = pytest.mark.slow


def test_at_close_the_store_equals_the_folder(store):
    Path("extra/deep").mkdir(parents=True)
    Path("extra/deep/a b+é%20.txt").write_text("a")
    with sglog.TensorBoardLogger("p", "experiment", f"{store.url}/pre/fix") as logger:
        log_a_bit(logger)
        logger.add_file("extra")
        Path(logger.local_dir(), "written by hand.txt").write_text("b")
    assert len(local_files()) == 10
    assert store.contents("pre/fix/experiment/") == local_files()
    assert manifest()["status"] == "finished"


def test_checkpoints_go_at_once_and_the_rest_at_upload(store):
    with sglog.TensorBoardLogger(storage_location=store.url, upload_interval=None) as logger:
        log_a_bit(logger)
        wait_for(lambda: store.names("experiment/") == {"run.json", "ckpt_latest.pth"})
        logger.upload()
        wait_for(lambda: store.names("experiment/") == set(local_files()))
        logger.add_scalar("x", 2)
        logger.upload()
        wait_for(lambda: store.contents("experiment/") == local_files())


@pytest.mark.parametrize(
    ("flag", "left_out"),
    [
        ("save_checkpoints_remote", ("ckpt",)),
        ("save_tensorboard_remote", ("events",)),
        ("save_logs_remote", ("records", "media", "config", "experiment_logs")),
    ],
)
def test_flags(store, flag, left_out):
    with sglog.TensorBoardLogger(storage_location=store.url, **{flag: False}) as logger:
        log_a_bit(logger)
    assert store.names("experiment/") == {n for n in local_files() if not n.startswith(left_out)}


def test_resume_on_an_empty_disk(store, wandb_server):
    for launch in (1, 2, 3):
        with sglog.WandbLogger(storage_location=store.url, resumed=True) as logger:
            if launch > 1:
                assert torch.load(logger.download_remote_ckpt()) == {"value": launch - 1}
            log_a_bit(logger, launch)
        if launch < 3:
            shutil.rmtree("runs")
    (sent,) = wandb_server.runs
    curve = [(0, 1), (1, 2), (2, 3)]
    assert points("x") == event_points("x") == wandb_points(sent, "x") == curve
    assert len(manifest()["launches"]) == len(list(RUN.glob("media/*/*.png"))) == 3
    assert not any(name.startswith("previous") for name in store.names("experiment/"))


def test_back_on_a_machine_that_has_an_older_state(store):
    for launch, machine in enumerate("aba"):
        options = {"storage_location": store.url, "checkpoints_dir_path": machine}
        with sglog.TensorBoardLogger(resumed=True, **options) as logger:
            if launch:
                assert torch.load(logger.download_remote_ckpt()) == {"value": launch - 1}
            log_a_bit(logger, launch)
    assert points("x", "a") == [(0, 0), (1, 1), (2, 2)]


def test_an_earlier_run_in_the_store_is_set_aside(store, warnings):
    for name in ("experiment", "experiment/nested"):
        with sglog.TensorBoardLogger("p", name, store.url) as logger:
            log_a_bit(logger)
    earlier = {k: v for k, v in store.contents("experiment/").items() if "nested" not in k}
    nested = store.contents("experiment/nested/")
    shutil.rmtree("runs")
    logger = sglog.TensorBoardLogger(storage_location=store.url)
    with logger, pytest.raises(FileNotFoundError):
        logger.download_remote_ckpt()
    (label,) = {name.split("/")[0] for name in store.names("experiment/previous/")}
    assert store.contents(f"experiment/previous/{label}/") == earlier
    assert store.contents("experiment/nested/") == nested
    assert {name for name in store.names("experiment/") if "/" not in name} == set(local_files())
    assert [label in warning for warning in warnings()] == [True]


def test_a_new_run_does_not_upload_the_earlier_runs_checkpoints(store):
    with sglog.TensorBoardLogger() as logger:
        logger.add_checkpoint("old", {})
    with sglog.TensorBoardLogger(storage_location=store.url) as logger:
        logger.add_checkpoint("new", {})
    assert {name for name in store.names() if name.endswith(".pth")} == {"experiment/new.pth"}


def test_a_late_sync_does_not_push_a_newer_run_aside(store):
    for machine in "ab":
        with sglog.TensorBoardLogger(
            storage_location=store.url, checkpoints_dir_path=machine
        ) as lg:
            log_a_bit(lg)
    before = store.contents()
    sync("a")
    assert store.contents() == before
    assert json.loads(store.read("experiment/run.json"))["id"] == manifest("b")["id"]


def test_retention_reaches_the_store_and_survives_a_new_machine(store):
    options = {"keep_last": 1, "keep_best": 1, "best_metric": "loss", "resumed": True}
    for losses in ({0: 5, 1: 1, 2: 4}, {3: 3, 4: 2}):
        shutil.rmtree("runs", ignore_errors=True)
        with sglog.TensorBoardLogger(storage_location=store.url, **options) as logger:
            for step, loss in losses.items():
                logger.add_scalar("loss", loss, step)
                logger.add_checkpoint(None, {}, step)
    checkpoints = {name for name in store.names("experiment/") if name.endswith(".pth")}
    assert checkpoints == {"ckpt_1.pth", "ckpt_4.pth"}


def test_a_remote_checkpoint_goes_only_after_its_successor_arrived(bucket, s3_proxy):
    def remote():
        return {name for name in bucket.names("experiment/") if name.endswith(".pth")}

    with sglog.TensorBoardLogger(storage_location=bucket.url, keep_last=1) as logger:
        logger.add_checkpoint(None, {}, 0)
        wait_for(remote)
        s3_proxy.bytes_a_second = 2**20
        for step in (1, 2, 3):
            logger.add_checkpoint(None, torch.zeros(2**18), step)
        while (held := remote()) != {"ckpt_3.pth"}:
            assert held


def test_a_checkpoint_replaced_during_its_upload_is_never_mixed(bucket, s3_proxy):
    def stored():
        return torch.load(io.BytesIO(bucket.read("experiment/c.pth"))).unique().tolist()

    with sglog.TensorBoardLogger(storage_location=bucket.url) as logger:
        s3_proxy.bytes_a_second = 2**24
        logger.add_checkpoint("c", torch.full((10 * 2**20,), 1.0))  # three parts
        wait_for(lambda: s3_proxy.received > 2**20)
        logger.add_checkpoint("c", torch.full((10 * 2**20,), 2.0))
        wait_for(lambda: "experiment/c.pth" in bucket.names())
        assert stored() == [1]
        s3_proxy.bytes_a_second = None
    assert stored() == [2]


def test_bytes_sent_stay_in_proportion(bucket, s3_proxy):
    with sglog.TensorBoardLogger(storage_location=bucket.url) as logger:
        for step in range(1000):
            logger.add_scalars({f"metric/{number}": step for number in range(20)}, step)
            logger.upload()
    assert s3_proxy.received < 3 * sum(map(len, local_files().values()))


def test_uploads_far_apart_each_arrive_and_still_stay_in_proportion(monkeypatch):
    monkeypatch.setattr("sglog.sync.pacing._RESEND_SECONDS", 0)
    monkeypatch.setattr("sglog.sync.pacing._RESEND_BYTES_A_SECOND", 2**40)
    sent, put, stored = [], FolderStore.put, Path("mount/experiment")

    def counting_put(self, name, *rest):
        put(self, name, *rest)
        sent.append((stored / name).stat().st_size)

    def sizes(folder):
        paths = [*folder.glob("records.*"), *folder.glob("events.*")]
        return {path.name: path.stat().st_size for path in paths}

    monkeypatch.setattr(FolderStore, "put", counting_put)
    with sglog.TensorBoardLogger(storage_location="mount") as logger:
        for step in range(40):
            logger.add_scalars({f"metric/{number}": step for number in range(20)}, step)
            logger.upload()
            wait_for(lambda: sizes(stored) == sizes(RUN))

    assert sum(sent) < 3 * sum(map(len, local_files().values()))
    assert len(list(stored.glob("events.*"))) <= 6
    assert (
        event_points("metric/3", stored) == points("metric/3", stored) == list(enumerate(range(40)))
    )


def test_nothing_is_sent_twice(bucket, s3_proxy):
    with sglog.TensorBoardLogger(storage_location=bucket.url) as logger:
        log_a_bit(logger)
    s3_proxy.puts.clear()
    sync(RUN)
    assert s3_proxy.puts == []
    shutil.rmtree("runs")
    with sglog.TensorBoardLogger(storage_location=bucket.url, resumed=True) as logger:
        logger.download_remote_ckpt()
    assert not any(".pth" in path or "media" in path or "records" in path for path in s3_proxy.puts)


def test_a_missing_bucket_raises_at_construction(s3_proxy):
    with pytest.raises(sglog.LoggerError, match=r"s3://absent-bucket.*NoSuchBucket"):
        sglog.TensorBoardLogger(storage_location="s3://absent-bucket")
    assert not RUN.exists()


@pytest.mark.skipif(not HAS_MINIO, reason="moto accepts any secret")
def test_a_wrong_secret_raises_at_construction(bucket, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(sglog.LoggerError, match="SignatureDoesNotMatch"):
        sglog.TensorBoardLogger(storage_location=bucket.url)


@posix_only
def test_a_slow_upload_outlasts_close_timeout_and_shows_progress(bucket, s3_proxy):
    s3_proxy.bytes_a_second = 2 * 2**20
    shown = on_terminal(f"""
        with sglog.TensorBoardLogger(storage_location="{bucket.url}", close_timeout=10) as logger:
            with open(logger.local_dir() + "/large.bin", "wb") as file:
                file.write(bytes(30 * 2**20))
    """)
    assert len(bucket.read("experiment/large.bin")) == 30 * 2**20
    assert f"sending to {bucket.url}" in shown
    assert "%|" in shown
    assert "lacks" not in shown


def test_one_file_that_always_fails_holds_up_nothing(warnings):
    Path("mount/experiment/bad/folder").mkdir(parents=True)
    with sglog.TensorBoardLogger(storage_location="mount", keep_last=1, close_timeout=8) as logger:
        (RUN / "bad").write_text("a file where the store has a folder")
        for step in range(3):
            logger.add_checkpoint(None, {}, step)
            logger.upload()
            wait_for(Path(f"mount/experiment/ckpt_{step}.pth").exists)
    assert [path.name for path in Path("mount/experiment").glob("*.pth")] == ["ckpt_2.pth"]
    assert "lacks 1 file (bad)" in warnings()[-1]


@posix_only
def test_the_run_folder_is_deleted_midway(wandb_server, bucket, warnings):
    with sglog.WandbLogger(storage_location=bucket.url, training_params={"a": 1}) as logger:
        logger.add_scalar("x", 0)
        logger.add_image("image", np.ones((2, 2)))
        logger.flush()
        run_id = manifest()["id"]
        RUN.rename("deleted")
        shutil.rmtree("deleted", ignore_errors=True)
        logger.add_image("later", np.ones((2, 2)))
        logger.add_scalar("x", 1)
        logger.add_checkpoint("c", {})
    (sent,) = wandb_server.runs
    assert points("x") == event_points("x") == wandb_points(sent, "x") == [(0, 0), (1, 1)]
    assert manifest()["id"] == run_id
    assert {"config.json", "c.pth", f"wandb_id.{sent.id}"} <= bucket.names("experiment/")
    assert any("was deleted" in warning and "media files" in warning for warning in warnings())
