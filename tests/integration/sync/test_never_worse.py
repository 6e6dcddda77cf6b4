"""A stale or damaged run folder never costs storage a good copy, and is mended from it."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from processes import wait_for
from readers import RUN, event_points, manifest, points
from stored_runs import DAMAGES, damage, local_files, log_a_bit, stored_checkpoints, stored_points

import sglog
from sglog.sync import damaged_files, lanes

FILES = ["ckpt_latest.pth", "media/*/*.png", "records.*", "events.*", "experiment_logs.txt"]


def train(logger, steps):
    for step in steps:
        logger.add_scalars({"x": step}, step)
    logger.add_image("image", np.random.default_rng(step).random((16, 16)), global_step=step)
    logger.add_checkpoint("ckpt_latest", torch.full((5000,), float(step)), step)


def without_identity(files):
    return {name: data for name, data in files.items() if name != "run.json"}


@pytest.fixture(params=[shutil.copy2, shutil.copy], ids=["with times", "without"])
def stale_copy(request, mount):
    """The folder as it was at step 100, of a run that ended at step 1,000."""
    with sglog.TensorBoardLogger(storage_location=mount.url) as logger:
        train(logger, range(100))
        logger.upload()
        wait_for(
            lambda: (
                without_identity(mount.contents("experiment/")).items()
                >= without_identity(local_files()).items()
            )
        )
        ignore = shutil.ignore_patterns(".sglog-tmp*")
        shutil.copytree(RUN, "copy", copy_function=request.param, ignore=ignore)
        train(logger, range(100, 1000))
    return Path("copy")


@pytest.mark.parametrize("flags", [(), ("--to", "./mount")])
def test_syncing_a_stale_copy_rolls_nothing_back(stale_copy, mount, command, flags):
    before = mount.contents()
    assert "everything has arrived" in command("sync", stale_copy, *flags).out
    assert mount.contents().items() >= before.items()
    assert not mount.names("experiment/previous/")


def test_resuming_a_stale_copy_gets_the_rest(stale_copy, mount):
    options = {"storage_location": mount.url, "checkpoints_dir_path": stale_copy}
    with sglog.TensorBoardLogger(resumed=True, **options) as logger:
        assert torch.load(logger.download_remote_ckpt())[0] == 999
        logger.add_scalars({"x": 1000})
    curve = list(enumerate(range(1001)))
    assert points("x", stale_copy) == event_points("x", stale_copy) == curve
    assert stored_points(mount, "x") == list(range(1001))
    assert [launch["status"] for launch in manifest(stale_copy)["launches"]] == ["finished"] * 2
    assert len(list(stale_copy.glob("media/*/*"))) == 2


def test_resuming_a_stale_copy_blind_destroys_nothing(stale_copy, mount, monkeypatch):
    monkeypatch.setattr("sglog.session.opening.restore", lambda *_: None)  # as in an outage
    options = {"storage_location": mount.url, "checkpoints_dir_path": stale_copy}
    text = mount.read("experiment/experiment_logs.txt")
    with sglog.TensorBoardLogger(resumed=True, **options) as logger:
        logger.add_scalars({"y": 1})
        logger.add_checkpoint("ckpt_latest", torch.tensor([101]))
    assert (stored_points(mount, "x"), stored_points(mount, "y")) == (list(range(1000)), [1])
    assert mount.read("experiment/experiment_logs.txt").startswith(text)
    assert [state[0] for state in stored_checkpoints(mount, "experiment/previous/").values()] == [
        999
    ]


@pytest.mark.parametrize("way", ["sync", "resume"])
@pytest.mark.parametrize("how", DAMAGES)
def test_damaged_files_are_repaired_from_storage(mount, command, how, way):
    with sglog.TensorBoardLogger(storage_location=mount.url) as logger:
        train(logger, range(10))
    before = without_identity(mount.contents("experiment/"))
    paths = [path for pattern in FILES for path in RUN.glob(pattern)]
    good = {path: damage(path, how) for path in paths}
    assert len(good) == len(FILES)
    if way == "sync":
        assert "everything has arrived" in command("sync", RUN).out
    else:
        sglog.TensorBoardLogger(storage_location=mount.url, resumed=True).close()
    assert mount.contents("experiment/").items() >= before.items()
    assert not mount.names("experiment/previous/")
    assert {path: path.read_bytes() for path in paths} == good
    assert any(RUN.glob("previous/*/ckpt_latest.pth"))


@pytest.mark.parametrize("how", ["emptied", "zeroed"])
def test_files_damaged_during_the_run_do_not_replace_their_copies(
    store, how, warnings, monkeypatch
):
    monkeypatch.setattr(damaged_files, "_SETTLE_SECONDS", 0)
    with sglog.TensorBoardLogger(storage_location=store.url) as logger:
        train(logger, range(10))
        wait_for(lambda: store.names("experiment/") == set(local_files()))
        logger.flush()
        (records,) = RUN.glob("records.*")
        logger.upload()
        wait_for(lambda: store.read(f"experiment/{records.name}") == records.read_bytes())
        for pattern in FILES[:3]:
            damage(next(RUN.glob(pattern)), how)
        for step in range(10, 20):
            logger.add_scalar("x", step, step)
        logger.upload()
        wait_for(lambda: "ckpt_latest.pth is damaged" in str(warnings()))
    assert stored_checkpoints(store)["ckpt_latest.pth"][0] == 9
    assert torch.load(RUN / "ckpt_latest.pth")[0] == 9
    assert stored_points(store, "x") == list(range(20))
    assert "lacks" not in str(warnings())


def test_a_damaged_run_json_is_repaired_at_a_resume(mount):
    with sglog.TensorBoardLogger(storage_location=mount.url) as logger:
        logger.add_scalar("x", 0)
    run_id = manifest()["id"]
    damage(RUN / "run.json", "halved")
    with sglog.TensorBoardLogger(storage_location=mount.url, resumed=True) as logger:
        logger.add_scalar("x", 1)
    assert (manifest()["id"], stored_points(mount, "x")) == (run_id, [0, 1])


def test_a_damaged_checkpoint_with_no_other_copy_is_named_and_supersedes_nothing(mount, command):
    with sglog.TensorBoardLogger(storage_location=mount.url, keep_last=1) as logger:
        logger.add_checkpoint(None, 1, 1)
    with sglog.TensorBoardLogger(resumed=True, keep_last=1) as logger:
        logger.add_checkpoint(None, 2, 2)
    damage(RUN / "ckpt_2.pth", "halved")
    printed = command("sync", RUN, "--to", "./mount", expect=1)
    assert "ckpt_2.pth, which is damaged: its end is missing" in printed.err
    assert stored_checkpoints(mount) == {"ckpt_1.pth": 1}


def test_the_users_own_save_does_not_overwrite_a_recorded_one(mount, warnings):
    for own in ("first", "second"):
        with sglog.TensorBoardLogger(storage_location=mount.url, resumed=True) as logger:
            torch.save(own, RUN / "never_recorded.pth")
            if own == "first":
                logger.add_checkpoint("c", "recorded")
            else:
                torch.save(own, RUN / "c.pth")
    stored = stored_checkpoints(mount)
    assert (stored.pop("c.pth"), stored.pop("never_recorded.pth")) == ("second", "second")
    assert list(stored.values()) == ["recorded"]
    assert ["c.pth is not a save that was recorded" in text for text in warnings()] == [True]


def test_a_file_that_has_become_blank_does_not_overwrite_its_copy(mount):
    for text in ("results", ""):
        with sglog.TensorBoardLogger(storage_location=mount.url, resumed=True):
            (RUN / "results.csv").write_text(text)
    assert mount.read("experiment/results.csv") == b""
    assert list(mount.contents("experiment/previous/").values()) == [b"results"]


@pytest.mark.parametrize("lost", ["everything", "one file"])
@pytest.mark.parametrize("noticed_by", ["close", "resume", "sync"])
def test_what_storage_has_lost_is_sent_again(store, command, noticed_by, lost):
    def lose():
        for name in store.names("experiment/"):
            if lost == "everything" or name.endswith(".png"):
                store.delete(f"experiment/{name}")

    with sglog.TensorBoardLogger(storage_location=store.url) as logger:
        log_a_bit(logger)
        logger.upload()
        wait_for(lambda: store.names("experiment/") == set(local_files()))
        if noticed_by == "close":
            lose()
    if noticed_by == "resume":
        lose()
        sglog.TensorBoardLogger(storage_location=store.url, resumed=True).close()
    if noticed_by == "sync":
        lose()
        assert "everything has arrived" in command("sync", RUN).out
    assert store.contents("experiment/") == local_files()


def test_an_emptied_store_is_filled_again_while_training_goes_on(mount, monkeypatch):
    monkeypatch.setattr(lanes, "_CONFIRM_SECONDS", 0)
    monkeypatch.setattr("sglog.sync.pacing._RESEND_SECONDS", 0)
    with sglog.TensorBoardLogger(storage_location=mount.url, upload_interval=0.1) as logger:
        log_a_bit(logger)
        wait_for(lambda: mount.contents("experiment/") == local_files())
        Path(mount.url).rename("gone")
        wait_for(lambda: mount.contents("experiment/") == local_files())


def test_files_that_were_cut_short_in_storage_are_sent_again(store, command):
    with sglog.TensorBoardLogger(storage_location=store.url) as logger:
        train(logger, range(10))
    for name, data in without_identity(store.contents("experiment/")).items():
        store.write(f"experiment/{name}", DAMAGES["halved"](data))
    assert "everything has arrived" in command("sync", RUN).out
    assert store.contents("experiment/").items() >= local_files().items()


def test_a_job_that_ends_after_another_took_its_name_leaves_that_alone(mount):
    first = sglog.TensorBoardLogger(storage_location=mount.url, upload_interval=None)
    first.add_scalar("x", 1)
    with sglog.TensorBoardLogger(storage_location=mount.url, checkpoints_dir_path="b") as logger:
        logger.add_scalar("x", 2)
    first.close()
    (label,) = {name.split("/")[0] for name in mount.names("experiment/previous/")}
    assert stored_points(mount, "x") == [2]
    assert stored_points(mount, "x", f"experiment/previous/{label}") == [1]


def test_a_folder_left_behind_does_not_bring_back_what_retention_has_removed(mount):
    for step, machine in enumerate("aba"):
        options = {"checkpoints_dir_path": machine, "keep_last": 1, "resumed": True}
        with sglog.TensorBoardLogger(storage_location=mount.url, **options) as logger:
            logger.add_checkpoint(None, step, step)
    assert stored_checkpoints(mount) == {"ckpt_2.pth": 2}


def test_half_of_the_users_own_torch_save_does_not_replace_the_whole(mount):
    with sglog.TensorBoardLogger(storage_location=mount.url):
        torch.save(torch.ones(1000), RUN / "model.pt")
    with sglog.TensorBoardLogger(storage_location=mount.url, resumed=True):
        whole = damage(RUN / "model.pt", "halved")
    assert mount.read("experiment/model.pt") == (RUN / "model.pt").read_bytes() == whole
