"""A job comes back to a folder that the run, or its name, has since left behind."""

import shutil
from pathlib import Path

import pytest
import torch
from readers import manifest
from stored_runs import stored_checkpoints, stored_points

import sglog


def on(machine, **options):
    options = {"storage_location": "mount", "resumed": True, **options}
    return sglog.TensorBoardLogger(checkpoints_dir_path=machine, **options)


def save(machine, value, **options):
    with on(machine, **options) as logger:
        logger.add_scalar("x", value)
        logger.add_checkpoint("ckpt_latest", value)
        Path(machine, "notes.txt").write_text(str(value))


def copy_without_times(source, target):
    shutil.copytree(source, target, copy_function=shutil.copy)


def kept_aside(store):
    return list(stored_checkpoints(store, "experiment/previous/").values())


@pytest.mark.parametrize("sent_by", ["sync", "resume"])
def test_a_save_made_out_of_touch_with_storage_does_not_destroy_a_stored_one(
    mount, command, sent_by
):
    save("a", 1)
    save("b", 999)
    save("a", 2, storage_location="local")
    if sent_by == "sync":
        command("sync", "a", "--to", "./mount")
    else:
        on("a").close()
    assert stored_checkpoints(mount)["ckpt_latest.pth"] == 2
    assert kept_aside(mount) == [999]


@pytest.mark.parametrize("before", ["nothing", "sync", "resume"])
def test_a_copy_with_new_times_does_not_pass_for_newer(mount, command, before):
    save("a", 1)
    save("b", 2)
    if before == "resume":
        on("a").close()
    copy_without_times("a", "copy")
    if before == "sync":
        command("sync", "copy")
    with on("copy") as logger:
        assert torch.load(logger.download_remote_ckpt()) == 2
    assert stored_checkpoints(mount) == {"ckpt_latest.pth": 2}
    assert (mount.read("experiment/notes.txt"), kept_aside(mount)) == (b"2", [])


def test_nor_does_the_users_own_file_in_it(mount):
    save("a", 1)
    save("b", 2)
    copy_without_times("a", "copy")
    with on("copy") as logger:
        assert Path(logger.download_remote_ckpt("notes.txt")).read_text() == "2"


def test_an_earlier_runs_checkpoint_stays_its_own_in_a_copy(mount):
    save("a", 1)
    on("a", resumed=False).close()
    copy_without_times("a", "copy")
    with on("copy") as logger, pytest.raises(FileNotFoundError):
        logger.download_remote_ckpt()
    assert "ckpt_latest.pth" not in mount.names("experiment/")


def test_a_resume_goes_on_with_the_later_run_of_the_name(mount, warnings):
    save("a", 1, storage_location="local")
    save("b", 999)
    with on("a") as logger:
        assert torch.load(logger.download_remote_ckpt()) == 999
    assert manifest("a")["id"] == manifest("b")["id"] and stored_points(mount, "x") == [999]
    assert [torch.load(path) for path in Path("a").glob("previous/*/*.pth")] == [1]
    assert "holds a later run" in warnings()[0]


def test_an_earlier_run_that_resumed_blind_leaves_the_later_one_its_name(mount, monkeypatch):
    save("a", 1)
    save("b", 999, resumed=False)
    monkeypatch.setattr("sglog.session.opening.restore", lambda *_: None)  # as in an outage
    save("a", 2)
    assert stored_checkpoints(mount)["ckpt_latest.pth"] == 999
    assert kept_aside(mount) == [2]


def test_the_best_stored_checkpoint_stays_if_a_better_one_was_lost(mount):
    def train(machine, scores):
        with on(machine, keep_last=1, keep_best=1, best_metric="acc", best_mode="max") as logger:
            for score in scores:
                logger.add_scalar("acc", score)
                logger.add_checkpoint(None, score)

    train("a", [0.8])
    best_that_arrived = mount.read("experiment/ckpt_0.pth")
    train("a", [0.9])
    mount.delete("experiment/ckpt_1.pth")
    mount.write("experiment/ckpt_0.pth", best_that_arrived)
    train("b", [0.1, 0.2])
    assert 0.8 in stored_checkpoints(mount).values()
    train("b", [0.95])
    assert list(stored_checkpoints(mount).values()) == [0.95]


@pytest.mark.parametrize(
    ("machine", "text", "is_kept"),
    [("b", "3,4\n", True), ("a", "1,", True), ("b", "1,2\n" * 100, False), ("a", "3,4\n", False)],
    ids=["begun anew", "cut short", "the same elsewhere", "rewritten"],
)
def test_the_users_own_file_is_kept_before_a_doubtful_one_replaces_it(
    mount, machine, text, is_kept
):
    for where, contents in (("a", "1,2\n" * 100), (machine, text)):
        with on(where):
            Path(where, "metrics.csv").write_text(contents)
    assert mount.read("experiment/metrics.csv") == text.encode()
    assert list(mount.contents("experiment/previous/").values()) == [b"1,2\n" * 100] * is_kept


@pytest.mark.parametrize("nested", ["eval", "media"])
def test_a_run_inside_this_ones_name_hides_none_of_its_files(mount, warnings, nested):
    on("other", experiment_name=f"experiment/{nested}").close()
    with on("a", close_timeout=20) as logger:
        logger.add_image("image", [[0.5]])
        Path("a/eval").mkdir()
        Path("a/eval/out.txt").write_text("x")
    on("b").close()
    assert warnings() == [] and any(Path("b").glob("media/*/*.png"))
