"""What a launch waits for in storage, and what it does not."""

import os
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from processes import wait_for
from readers import RUN, event_points, events, points
from stored_runs import damage, local_files, log_a_bit, stored_points

import sglog
from sglog.storage import FolderStore


@pytest.fixture
def media_gate(monkeypatch):
    """Until it is set, only the constructor's own thread gets media and event files."""
    gate, get = threading.Event(), FolderStore.get

    def gated_get(store, name, *arguments):
        is_deferred = name.startswith(("media/", "events."))
        if is_deferred and threading.current_thread() is not threading.main_thread():
            assert gate.wait(60)
        get(store, name, *arguments)

    monkeypatch.setattr(FolderStore, "get", gated_get)
    yield gate
    gate.set()


def leave_run(store):
    with sglog.TensorBoardLogger(storage_location=store.url) as logger:
        for value in range(3):
            log_a_bit(logger, value)
    files = local_files()
    shutil.rmtree("runs")
    return files


def test_training_starts_before_old_media_has_come(mount, media_gate):
    media = {name: data for name, data in leave_run(mount).items() if name.startswith("media")}
    with sglog.TensorBoardLogger(storage_location=mount.url, resumed=True) as logger:
        assert torch.load(logger.download_remote_ckpt()) == {"value": 2}
        logger.add_scalar("x", 5, 2)
        logger.flush()
        assert not any(RUN.glob("media/*/*.png")) and len(list(RUN.glob("events.*"))) == 1
        media_gate.set()
    assert len(media) == 3 and local_files().items() >= media.items()
    assert event_points("x") == [(0, 0), (1, 1), (2, 5)]


def test_a_restore_that_was_cut_short_goes_on_at_the_next_resume(mount, media_gate, monkeypatch):
    leave_run(mount)
    with pytest.raises(KeyboardInterrupt), monkeypatch.context() as patch:
        patch.setattr("sglog.sync.deferred_files.DeferredFiles.fetch_batch", lambda self: None)
        with sglog.TensorBoardLogger(storage_location=mount.url, resumed=True):
            raise KeyboardInterrupt
    assert not any(RUN.glob("media/*/*.png"))
    media_gate.set()
    sglog.TensorBoardLogger(storage_location=mount.url, resumed=True).close()
    assert len(list(RUN.glob("media/*/*.png"))) == 3


@pytest.mark.parametrize("local", ["absent", "damaged"])
def test_a_new_backend_gets_the_old_media(mount, monkeypatch, local):
    class Pictures(sglog.Backend):
        def write(self, record):
            if record.kind == "image":
                seen.append(record.path.read_bytes())

    seen, files = [], leave_run(mount)
    if local == "damaged":
        shutil.copytree("mount", "runs")
        for path in RUN.glob("media/*/*"):
            damage(path, "zeroed")
    monkeypatch.setattr("sglog.sync.deferred_files.BackgroundRestore.start", lambda self: None)
    sglog.TensorBoardLogger(storage_location=mount.url, resumed=True, backends=[Pictures()]).close()
    assert seen == [files[name] for name in sorted(files) if name.endswith(".png")]


def test_pictures_that_the_stored_event_files_lack_are_drawn_again(mount):
    with sglog.TensorBoardLogger(storage_location=mount.url) as logger:
        logger.add_scalar("x", 0)
        logger.flush()
        (path,) = RUN.glob("events.*")
        behind, running = path.read_bytes(), (RUN / "run.json").read_bytes()
        logger.add_scalar("x", 1)
        logger.add_image("image", np.ones((2, 2)))
    mount.write(f"experiment/{path.name}", behind)
    mount.write("experiment/run.json", running)
    shutil.rmtree("runs")
    sglog.TensorBoardLogger(storage_location=mount.url, resumed=True).close()
    assert event_points("x") == [(0, 0), (1, 1)]
    assert len(events().Images("image")) == 1


@pytest.mark.parametrize("hung", ["s3", "mount"])
def test_a_whole_local_run_does_not_wait_for_silent_storage(request, hung, monkeypatch, warnings):
    store = request.getfixturevalue("bucket" if hung == "s3" else "mount")
    with sglog.TensorBoardLogger(storage_location=store.url) as logger:
        log_a_bit(logger, 0)
    answers = threading.Event()
    if hung == "s3":
        request.getfixturevalue("s3_proxy").refuse = lambda _: None if answers.wait(60) else 1 / 0
    else:

        def hanging(call):
            def hang(path, *arguments, **keywords):
                assert not str(path).startswith(store.url) or answers.wait(60)
                return call(path, *arguments, **keywords)

            return hang

        for name in ("stat", "lstat", "mkdir", "scandir"):
            monkeypatch.setattr(os, name, hanging(getattr(os, name)))
        monkeypatch.setattr(Path, "open", hanging(Path.open))
    monkeypatch.setattr("sglog.sync.uploader._ANSWER_SECONDS", 0.1)
    with sglog.TensorBoardLogger(storage_location=store.url, resumed=True) as logger:
        assert torch.load(logger.download_remote_ckpt()) == {"value": 0}
        logger.add_scalar("x", 1)
        answers.set()
    assert points("x") == [(0, 0), (1, 1)] and stored_points(store, "x") == [0, 1]
    assert "gave no answer in 3 s" in warnings()[0]


@pytest.mark.parametrize("has_run", [True, False])
def test_credentials_that_cannot_write_are_named_at_once(bucket, s3_proxy, warnings, has_run):
    if has_run:
        leave_run(bucket)
    s3_proxy.refuse = lambda request: (
        request.method not in ("GET", "HEAD") and (403, "AccessDenied")
    )
    options = {"storage_location": bucket.url, "resumed": True, "close_timeout": "inf"}
    with sglog.TensorBoardLogger(**options) as logger:
        wait_for(warnings)
        assert ["AccessDenied" in text for text in warnings()] == [True]
        if has_run:
            assert torch.load(logger.download_remote_ckpt()) == {"value": 2}
    assert "lacks" in warnings()[-1] and "AccessDenied" in warnings()[-1]


def test_a_picture_that_never_reached_storage_holds_up_no_backend(mount, warnings):
    class Reader(sglog.Backend):
        def write(self, record):
            seen.append(record.path.read_bytes()[:4] if record.kind == "image" else record.kind)

    seen = []
    mount.delete("experiment/" + min(name for name in leave_run(mount) if name.endswith(".png")))
    sglog.TensorBoardLogger(storage_location=mount.url, resumed=True, backends=[Reader()]).close()
    assert (seen.count(b"\x89PNG"), seen.count("scalar")) == (2, 3)
    assert ["cannot take image 'image'" in text for text in warnings()] == [True]
