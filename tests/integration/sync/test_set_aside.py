"""A new run takes a name in storage at once, and the earlier run stays whole."""

import contextlib
import itertools
import shutil
import threading
from pathlib import Path

import pytest
import torch
from processes import wait_for
from readers import manifest, points
from stored_runs import local_files, log_a_bit, stored_checkpoints, stored_points

import sglog
from sglog.storage import FolderStore


def leave_earlier_run(store):
    with sglog.TensorBoardLogger(storage_location=store.url) as logger:
        log_a_bit(logger, 1)
        logger.add_checkpoint("only_earlier", 1)
    shutil.rmtree("runs")
    return store.contents("experiment/")


def set_aside(store):
    """The files of each run under previous/."""
    labels = sorted({name.split("/")[0] for name in store.names("experiment/previous/")})
    return [store.contents(f"experiment/previous/{label}/") for label in labels]


@contextlib.contextmanager
def killed_after(changes):
    """The store takes so many changes, and none from this block's logger ever after."""
    count, was_killed = itertools.count(), threading.Event()

    def limited(method):
        def call(*arguments):
            if next(count) >= changes:
                was_killed.set()
                raise ConnectionError("killed")
            return method(*arguments)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in ("put", "write", "copy", "delete"):
            patch.setattr(FolderStore, name, limited(getattr(FolderStore, name)))
        threads = set(threading.enumerate())
        yield was_killed
        ours = [t for t in set(threading.enumerate()) - threads if "mount" in t.name]
        wait_for(lambda: not any(thread.is_alive() for thread in ours))


@pytest.mark.slow
def test_a_kill_at_any_point_mixes_nothing_and_loses_nothing(mount):
    earlier = leave_earlier_run(mount)
    shutil.copytree("mount", "as_it_was")
    for changes in itertools.count():
        with killed_after(changes) as was_killed:
            logger = sglog.TensorBoardLogger(storage_location=mount.url, close_timeout=0)
            log_a_bit(logger, 2)
            wait_for(lambda: was_killed.is_set() or is_done(mount))
            logger.close()
        new_id = manifest()["id"]
        shutil.rmtree("runs")
        has_name = manifest("mount/experiment")["id"] == new_id
        assert has_name == (changes >= 3)
        assert (1 in points_read(mount)) != has_name

        with sglog.TensorBoardLogger(storage_location=mount.url, resumed=True) as logger:
            assert (1 in dict(points("x")).values()) != has_name
            for name in ("ckpt_latest", "only_earlier") if has_name else ():
                with contextlib.suppress(FileNotFoundError):
                    assert torch.load(logger.download_remote_ckpt(name)) == {"value": 2}
        if has_name:
            assert set_aside(mount) == [earlier]
            assert "only_earlier.pth" not in mount.names("experiment/")
            assert not any("leftovers" in name for name in mount.names())
        for folder in ("runs", "mount"):
            shutil.rmtree(folder)
        shutil.copytree("as_it_was", "mount")
        if changes > 2 * len(earlier) + 8:
            break


def is_done(store):
    names = store.names("experiment/")
    return names >= set(local_files()) and not any("leftovers" in name for name in names)


def points_read(store):
    run = sglog.read_run(f"{store.url}/experiment")
    with contextlib.suppress(ValueError):
        return run.scalars("x").values.tolist()
    return []


def test_the_new_run_is_stored_before_the_earlier_one_has_moved(bucket, s3_proxy):
    earlier = leave_earlier_run(bucket)
    stuck = threading.Event()

    def hold_up_the_move(request):
        if "previous/" in request.path and request.path.endswith("only_earlier.pth"):
            stuck.wait(60)

    s3_proxy.refuse = hold_up_the_move
    with sglog.TensorBoardLogger(storage_location=bucket.url) as logger:
        log_a_bit(logger, 2)
        wait_for(lambda: points_read(bucket) == [2])
        wait_for(
            lambda: (
                "experiment/ckpt_latest.pth"
                in {path.split("/", 2)[2] for path in s3_proxy.puts[-12:]}
            )
        )
        assert "only_earlier.pth" in bucket.names("experiment/")
        with pytest.raises(FileNotFoundError):
            logger.download_remote_ckpt("only_earlier")
        stuck.set()
    assert set_aside(bucket) == [earlier]
    assert stored_checkpoints(bucket)["ckpt_latest.pth"] == {"value": 2}


@pytest.mark.parametrize("refused", ["delete", "copy"])
def test_a_store_that_refuses_to_delete_or_copy(bucket, s3_proxy, warnings, refused):
    def refuse(request):
        is_copy = "x-amz-copy-source" in request.headers
        if is_copy if refused == "copy" else request.method == "DELETE":
            return (501, "NotImplemented") if is_copy else (403, "AccessDenied")

    runs = [leave_earlier_run(bucket)]
    s3_proxy.refuse = refuse
    for value in (2, 3):
        with sglog.TensorBoardLogger(storage_location=bucket.url) as logger:
            log_a_bit(logger, value)
        runs.append(local_files())
        shutil.rmtree("runs")
    with sglog.TensorBoardLogger(storage_location=bucket.url, resumed=True) as logger:
        assert torch.load(logger.download_remote_ckpt()) == {"value": 3}
        with pytest.raises(FileNotFoundError):
            logger.download_remote_ckpt("only_earlier")
    assert points("x") == [(0, 3)] and stored_points(bucket, "x") == [3]
    assert len(list(Path("runs").rglob("*.png"))) == 1
    assert sorted(set_aside(bucket), key=lambda run: run["config.json"]) == runs[:2]
    assert ("refuses to delete" in str(warnings())) == (refused == "delete")
    assert "lacks" not in str(warnings())


def test_a_new_run_that_is_given_the_earlier_ones_weights_is_warned(warnings):
    with sglog.TensorBoardLogger() as earlier:
        earlier.add_checkpoint("old", {})
        earlier.add_checkpoint("both", {})
    with sglog.TensorBoardLogger() as logger:
        logger.add_checkpoint("both", {})
        for tag in ("both", "old", "old"):
            assert Path(logger.download_remote_ckpt(tag)).is_file()
    (warning,) = [text for text in warnings() if "before this run" in text]
    assert "old.pth" in warning and "resumed=False" in warning
