"""What goes to storage first, and what goes without being asked for."""

import itertools
import os
import threading

import numpy as np
import pytest
import torch
from processes import wait_for
from readers import RUN
from stored_runs import local_files, stored_checkpoints

import sglog
from sglog.storage import FolderStore
from sglog.sync import pacing


class Gate:
    """Lets the uploads of the files with one suffix through, one for each call of `let_one`."""

    def __init__(self, monkeypatch, suffix):
        self.begun, self.arrived = [], []
        self._passes, put = threading.Semaphore(0), FolderStore.put

        def gated_put(store, name, *arguments):
            if name.endswith(suffix):
                self.begun.append(name)
                assert self._passes.acquire(timeout=60)
            put(store, name, *arguments)
            if name.endswith(suffix):
                self.arrived.append(name)

        monkeypatch.setattr(FolderStore, "put", gated_put)

    def let_one(self):
        count = len(self.begun)
        self._passes.release()
        wait_for(lambda: len(self.begun) > count)

    def open(self):
        self._passes.release(10_000)


def has_records(store):
    names = [path.name for path in RUN.glob("records.*")]
    stored = store.contents("experiment/")
    return names and all(stored.get(name) == (RUN / name).read_bytes() for name in names)


@pytest.mark.parametrize("suffix", [".pth", ".png", ".bin"])
def test_records_wait_behind_nothing(mount, monkeypatch, suffix):
    gate = Gate(monkeypatch, suffix)
    monkeypatch.setattr(pacing, "_RESEND_SECONDS", 0)
    with sglog.TensorBoardLogger(storage_location=mount.url) as logger:
        (RUN / "large.bin").write_bytes(b"x" * 9 * 2**20)
        logger.add_image("image", np.ones((2, 2)))
        logger.add_checkpoint("c", 1)
        logger.upload()
        wait_for(lambda: gate.begun)
        logger.add_scalar("x", 1)
        (RUN / "small.txt").write_text("x")
        logger.upload()
        wait_for(lambda: has_records(mount))
        if suffix != ".png":
            wait_for(lambda: "small.txt" in mount.names("experiment/"))
        assert not gate.arrived
        gate.open()


def test_saves_twice_as_fast_as_the_link(mount, monkeypatch):
    gate = Gate(monkeypatch, ".pth")
    with sglog.TensorBoardLogger(storage_location=mount.url, keep_last=2) as logger:
        logger.add_checkpoint(None, 0, 0)
        wait_for(lambda: gate.begun)
        logger.add_checkpoint("best", "best")
        for epoch in range(2, 21, 2):
            for step in (epoch - 1, epoch):
                logger.add_checkpoint(None, step, step)
            gate.let_one()
            numbered = [step for step in stored_checkpoints(mount).values() if step != "best"]
            assert len(numbered) <= 2 and max(numbered) >= epoch - 4
        assert "best.pth" in gate.arrived
        assert sum(int(name[5:-4]) % 2 for name in gate.begun if name != "best.pth") <= 1
        gate.open()
    assert set(stored_checkpoints(mount).values()) == {"best", 19, 20}


def test_a_last_save_takes_the_link_from_an_older_one_at_the_close(mount, monkeypatch):
    gate = Gate(monkeypatch, ".pth")
    with sglog.TensorBoardLogger(storage_location=mount.url) as logger:
        logger.add_checkpoint("older", torch.zeros(2**21))
        wait_for(lambda: gate.begun)
        logger.add_checkpoint("last", 2)
        is_closing = lambda: b'"finished"' in (RUN / "run.json").read_bytes() and has_records(mount)  # noqa: E731
        logger.add_scalar("sent_only_at_the_close", 1)
        threading.Thread(target=lambda: wait_for(is_closing) and gate.open()).start()
    assert gate.arrived == ["last.pth", "older.pth"]


def test_uploads_are_automatic(store, monkeypatch):
    monkeypatch.setattr(pacing, "_RESEND_SECONDS", 0)
    with sglog.TensorBoardLogger(storage_location=store.url, upload_interval="0.2") as logger:
        for step in range(2):
            logger.add_scalars({"x": step})
            logger.add_image("image", np.full((2, 2), step))
            logger.flush()
            wait_for(
                lambda: has_records(store) and store.names("experiment/") == set(local_files())
            )


def test_the_records_go_with_each_checkpoint(mount):
    with sglog.TensorBoardLogger(storage_location=mount.url) as logger:
        logger.add_scalar("x", 1)
        logger.add_checkpoint("c", 1)
        wait_for(lambda: has_records(mount))


def test_a_bad_upload_interval_is_refused():
    with pytest.raises(ValueError, match="upload_interval: expected seconds"):
        sglog.TensorBoardLogger(upload_interval=-1)


def test_automatic_uploads_of_a_long_run_keep_the_bound_on_bytes(mount, monkeypatch):
    monkeypatch.setattr(pacing, "_RESEND_SECONDS", 0)
    monkeypatch.setattr(pacing, "_RESEND_BYTES_A_SECOND", 2**40)
    monkeypatch.setattr(pacing, "_ROLL_SECONDS", 0.005)
    monkeypatch.setattr(pacing, "_MAX_EVENT_FILES", 1)  # as after days
    monkeypatch.setattr("sglog.writer.thread.TICK_SECONDS", 0.005)
    sent, put = [], FolderStore.put

    def counting_put(store, name, file, *arguments):
        put(store, name, file, *arguments)
        sent.append(file.version[0])

    monkeypatch.setattr(FolderStore, "put", counting_put)
    options = {"upload_interval": 0, "capture_console": True}
    with sglog.TensorBoardLogger(storage_location=mount.url, **options) as logger:
        for step in range(60):
            logger.add_scalars({f"metric/{number}": step for number in range(20)}, step)
            print("a line of the console " * 50)
            logger.flush()
            wait_for(lambda: has_records(mount))
    assert sum(sent) < 3 * sum(map(len, local_files().values()))


def test_automatic_uploads_do_not_repeat_the_users_growing_file(mount):
    def write(text, mode="a"):
        with (RUN / "train.log").open(mode) as file:
            file.write(text)
        os.utime(RUN / "train.log", (next(times),) * 2)

    def stored_size():
        for _ in range(2):  # the second shows that the round of the first has ended
            (RUN / (name := f"z{next(times)}")).touch()
            wait_for(lambda: name in mount.names("experiment/"))
        return len(mount.read("experiment/train.log"))

    times = itertools.count(1)
    with sglog.TensorBoardLogger(storage_location=mount.url, upload_interval=0) as logger:
        for text, mode, expected in [
            ("a" * 100_000, "a", 100_000),
            ("b" * 40_000, "a", 100_000),
            ("c" * 10_000, "a", 150_000),
            ("d" * 150_001, "w", 150_001),
            ("e", "a", 150_001),
        ]:
            write(text, mode)
            assert stored_size() == expected
        logger.upload()
        assert stored_size() == 150_002


def test_retention_in_a_store_that_refuses_to_delete(bucket, s3_proxy, warnings):
    s3_proxy.refuse = lambda request: request.method == "DELETE" and (403, "AccessDenied")
    with sglog.TensorBoardLogger(storage_location=bucket.url, keep_last=1) as logger:
        for step in range(3):
            logger.add_checkpoint(None, step, step)
            wait_for(lambda: len(stored_checkpoints(bucket)) > step)  # noqa: B023
    assert ["refuses to delete" in text for text in warnings()] == [True]
