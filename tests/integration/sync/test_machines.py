"""One run on machines "a" and "b", which share only remote storage and W&B."""

import contextlib
import io
import os
import shutil
from pathlib import Path

import pytest
import torch
from processes import sync, wait_for
from readers import manifest, wandb_points

import sglog

pytestmark = [pytest.mark.slow, pytest.mark.oldest]


@pytest.fixture
def on(bucket):
    def on(machine, key="tensorboard", **options):
        defaults = {"storage_location": bucket.url, "resumed": True, "close_timeout": 10}
        return sglog.create_logger(key, checkpoints_dir_path=machine, **{**defaults, **options})

    return on


@pytest.fixture
def stored(bucket):
    def stored(prefix="experiment/"):
        names = [name for name in bucket.names(prefix) if name.endswith(".pth")]
        return {name: torch.load(io.BytesIO(bucket.read(prefix + name))) for name in names}

    return stored


@pytest.fixture
def cut_off(on, bucket, s3_proxy):
    """A launch that ends with its storage out of reach."""

    @contextlib.contextmanager
    def cut_off(machine, **options):
        with on(machine, close_timeout=0, **options) as logger:
            wait_for(lambda: "experiment/run.json" in bucket.names())
            written = Path(machine, "run.json").read_bytes()
            wait_for(lambda: bucket.read("experiment/run.json") == written)
            yield logger, lambda: s3_proxy.set_outage("refuse")
            s3_proxy.set_outage("refuse")
        s3_proxy.set_outage(None)

    return cut_off


def save(logger, epoch, tag="ckpt_latest"):
    with logger:
        logger.add_scalar("epoch", epoch)
        logger.add_checkpoint(tag, epoch)


@pytest.mark.parametrize("copied", [False, True])
def test_a_late_sync_adds_its_records_and_undoes_nothing(on, cut_off, stored, bucket, copied):
    with cut_off("a") as (logger, cut):
        cut()
        logger.add_checkpoint("ckpt_latest", 2)
        logger.add_checkpoint("ckpt_best", 2)
    save(on("b"), 100)
    sync(shutil.copytree("a", "copy", copy_function=shutil.copy) if copied else "a")
    assert stored() == {"ckpt_latest.pth": 100, "ckpt_best.pth": 2}
    assert bucket.read("experiment/run.json") == Path("b/run.json").read_bytes()
    assert len([name for name in bucket.names() if "records" in name]) == 2


def test_a_checkpoint_that_arrived_without_its_records(on, cut_off, stored):
    save(on("a"), 1)
    with cut_off("b") as (logger, _):
        logger.add_checkpoint("ckpt_latest", 100)
        logger.add_checkpoint(None, 100)
        wait_for(lambda: stored() == {"ckpt_latest.pth": 100, "ckpt_0.pth": 100})
    with on("a") as logger:
        assert torch.load(logger.download_remote_ckpt()) == 100
        logger.add_checkpoint(None, 101)
    assert stored() == {"ckpt_latest.pth": 100, "ckpt_0.pth": 100, "ckpt_1.pth": 101}
    assert len(manifest("a")["launches"]) == 3


def test_an_unsent_newer_checkpoint_goes_when_its_machine_is_back(on, cut_off, stored):
    save(on("a"), 1, "ckpt_best")
    with cut_off("a") as (logger, cut):
        cut()
        logger.add_checkpoint("ckpt_best", 2)
    save(on("b"), 3)
    on("a").close()
    assert stored() == {"ckpt_best.pth": 2, "ckpt_latest.pth": 3}


def test_resuming_blind_from_a_stale_folder_destroys_nothing(on, stored, s3_proxy, warnings):
    save(on("a"), 1)
    save(on("b"), 100)
    s3_proxy.set_outage("refuse")
    with on("a") as logger:
        assert torch.load(logger.download_remote_ckpt()) == 1
        logger.add_checkpoint("ckpt_latest", 2)
        s3_proxy.set_outage(None)
    assert stored()["ckpt_latest.pth"] == 2
    assert list(stored("experiment/previous/").values()) == [100]
    assert "without knowing if there is a newer one" in str(warnings())
    assert "another machine has also continued" in str(warnings())


def test_retention_keeps_the_only_copy_if_its_successor_never_arrived(on, stored, bucket):
    with on("a", keep_last=1) as logger:
        logger.add_checkpoint(None, 1, 1)
        first = Path("a/ckpt_1.pth").read_bytes()
        logger.add_checkpoint(None, 2, 2)
    # What a kill leaves when the records overtake the checkpoint.
    bucket.client.put_object(Bucket=bucket.name, Key="experiment/ckpt_1.pth", Body=first)
    bucket.client.delete_object(Bucket=bucket.name, Key="experiment/ckpt_2.pth")
    on("b", keep_last=1).close()
    assert stored() == {"ckpt_1.pth": 1}
    save(on("b", keep_last=1), 3, None)
    assert stored() == {"ckpt_3.pth": 3}


def test_a_run_that_is_still_to_be_set_aside_is_not_downloaded(on, s3_proxy):
    save(on("a"), 1)
    s3_proxy.set_outage("refuse")
    on("b", resumed=False, close_timeout=0).close()
    with on("b") as logger, pytest.raises(FileNotFoundError):
        s3_proxy.set_outage(None)
        logger.download_remote_ckpt()


def test_a_stale_folder_leaves_wandbs_checkpoint_alone(on, wandb_server):
    save(on("a", "wandb"), 1)
    save(on("b", "wandb"), 100)
    Path("a/.sglog/mirrors").rename("forgotten")
    on("a", "wandb").close()
    (sent,) = wandb_server.runs
    assert torch.load(io.BytesIO(sent.files["ckpt_latest.pth"])) == 100
    assert wandb_points(sent, "epoch") == [(0, 1), (1, 100)]


def test_sync_says_so_when_wandb_has_moved_on(on, cut_off, wandb_server):
    with cut_off("a", key="wandb", mode="offline") as (logger, cut):
        cut()
        logger.add_scalar("epoch", 1)
    save(on("b", "wandb"), 100)
    assert "continued from another folder" in sync("a", expect=1).stderr
    assert wandb_points(wandb_server.runs[0], "epoch") == [(0, 100)]


@pytest.mark.parametrize("as_artifact", [False, True])
def test_a_copied_folder_keeps_and_sends_its_unsent_checkpoint(on, wandb_server, as_artifact):
    options = {"storage_location": "local", "save_checkpoint_as_artifact": as_artifact}
    save(on("a", "wandb", **options), 1)
    save(on("a", "wandb", mode="offline", **options), 100)
    shutil.copytree("a", "b", copy_function=shutil.copy, ignore=shutil.ignore_patterns("wandb"))
    os.utime("b/ckpt_latest.pth", (1, 1))
    with on("b", "wandb", **options) as logger:
        assert torch.load(logger.download_remote_ckpt()) == 100
    holder = wandb_server.artifacts[-1] if as_artifact else wandb_server.runs[0]
    assert torch.load(io.BytesIO(holder.files["ckpt_latest.pth"])) == 100


def test_another_loggers_folder_is_not_mixed_with_the_stored_run(on, stored):
    os.mkdir("b")
    torch.save("another logger's", "b/ckpt_latest.pth")
    Path("b/events.out.tfevents.1700000000.host.1.0").touch()
    with on("a") as logger:
        logger.add_checkpoint("ckpt_latest", "stored")
    with on("b") as logger:
        assert torch.load(logger.download_remote_ckpt()) == "another logger's"
    assert manifest("a")["id"] != manifest("b")["id"]
    assert list(stored("experiment/previous/").values()) == ["stored"]


def test_a_file_that_was_never_added_can_be_fetched(on):
    with on("a"):
        Path("a/state.pkl").write_text("kept")
    with on("b") as logger:
        assert Path(logger.download_remote_ckpt("state.pkl")).read_text() == "kept"
        with pytest.raises(FileNotFoundError):
            logger.download_remote_ckpt("absent.pkl")
