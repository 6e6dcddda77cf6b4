"""What every store must do. A subclass of `StoreContract` needs a fixture `location`."""

import gc
import json
import os
import random
import shutil
import threading
from pathlib import Path

import pytest
import torch
from readers import RUN, points

import sglog
from sglog.storage import FileChangedError, FrozenFile, in_parallel, open_store

LARGE = 11 * 2**20 + 1  # three parts or ranges, in every store that has them
SAVED_NS = 1_700_000_000_123_456_789


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def frozen(data, may_grow=False):
    path = Path(f"source-{os.urandom(8).hex()}")
    path.write_bytes(data)
    return FrozenFile(path, may_grow)


def put(store, name, data, saved_ns=SAVED_NS, on_bytes=lambda count: None):
    with frozen(data) as source:
        store.put(name, source, saved_ns, on_bytes)


def once(action):
    """An `on_bytes` that runs `action` when the first bytes have moved, and holds up the rest."""
    lock, actions = threading.Lock(), [action]

    def on_bytes(count):
        with lock:
            if count and actions:
                actions.pop()()

    return on_bytes


def cancel(count):
    if count:
        raise InterruptedError("cancelled")


def sizes(store):
    return {name: file.size for name, file in store.files().items()}


class StoreContract:
    @pytest.fixture
    def store(self, location):
        store = open_store(location, "run", RUN)
        store.check()
        return store

    def test_an_empty_store(self, store):
        assert (store.files(), store.listing()) == ({}, ({}, []))
        assert (store.read("a"), store.saved_ns("a")) == (None, None)
        store.delete("a")
        store.abort_unfinished_uploads()
        with pytest.raises(FileNotFoundError) as missing:
            store.copy("a", "b")
        with pytest.raises(FileNotFoundError):
            store.download("a", Path("out/a"))
        assert not store.is_refusal(missing.value) and not any(Path("out").iterdir())

    @pytest.mark.parametrize("size", [0, 5, LARGE])
    def test_a_file_comes_back_and_its_bytes_are_counted(self, store, size):
        data, up, down = noise(size), [], []
        with frozen(data, may_grow=True) as source:
            with source.path.open("ab") as log:
                log.write(b"appended after it was opened")
            store.put("c.pth", source, SAVED_NS, up.append)
            assert not source.closed
        store.download("c.pth", Path("back"), on_bytes=down.append)
        assert Path("back").read_bytes() == data == store.read("c.pth")
        assert (sum(up), sum(down), sizes(store)) == (size, size, {"c.pth": size})
        assert store.saved_ns("c.pth") == SAVED_NS

    def test_names_stay_text(self, store):
        names = ["a b+c", "é/ü.txt", "50%25", "x#1", "what?", "*", "[ab]", "a", "k=v&w", "[d]/f"]
        for name in names:
            store.write(name, name.encode())
        store.copy("[ab]", "copy#[ab]")
        store.delete("*")
        names.remove("*")
        expected = {name: name.encode() for name in names} | {"copy#[ab]": b"[ab]"}
        assert {name: store.read(name) for name in store.files()} == expected

    def test_lists_stay_inside_their_folder(self, store, location):
        open_store(location, "run2", RUN).write("neighbour", b"1")
        for name in ("top", "a/one", "a/b/two", "ab/three"):
            store.write(name, b"12")
        assert sorted(store.files()) == ["a/b/two", "a/one", "ab/three", "top"]
        assert sizes(store.child("a")) == {"one": 2, "b/two": 2}
        files, folders = store.listing()
        assert (files, sorted(set(folders) - {".sglog"})) == ({"top": 2}, ["a", "ab"])
        assert store.child("a").listing() == ({"one": 2}, ["b"])
        assert (store.read("a"), store.saved_ns("a")) == (None, None)  # a folder is no file
        assert store.child("a").url == f"{store.url}/a" == f"{location}/run/a"

    def test_a_stamp_changes_with_the_file_and_only_then(self, store, location):
        put(store, "c.pth", b"old")
        before = store.files()["c.pth"]
        store.copy("c.pth", "elsewhere")
        assert open_store(location, "run", RUN).files()["c.pth"] == before
        put(store, "c.pth", b"new", SAVED_NS + 1)
        assert store.files()["c.pth"].stamp != before.stamp

    def test_a_copy_keeps_its_time_and_outlives_its_source(self, store):
        put(store, "c.pth", b"first")
        store.write("previous/x/c.pth", b"in the way")
        store.copy("c.pth", "previous/x/c.pth")
        put(store, "c.pth", b"second", SAVED_NS + 1)
        store.delete("c.pth")
        assert list(store.files()) == ["previous/x/c.pth"]
        assert store.read("previous/x/c.pth") == b"first"
        assert store.saved_ns("previous/x/c.pth") == SAVED_NS

    @pytest.mark.parametrize("size", [5, LARGE])
    def test_a_cancelled_upload_leaves_the_old_file_and_can_be_repeated(self, store, size):
        store.write("c.pth", b"old")
        with frozen(data := noise(size)) as source:
            with pytest.raises(InterruptedError, match="cancelled"):
                store.put("c.pth", source, SAVED_NS, cancel)
            gc.collect()  # a file of fsspec's that is collected stores what it has
            assert (store.read("c.pth"), sizes(store)) == (b"old", {"c.pth": 3})
            store.put("c.pth", source, SAVED_NS, lambda count: None)
        assert store.read("c.pth") == data

    def test_a_file_that_changes_in_place_is_not_stored(self, store):
        with frozen(noise(LARGE)) as source, pytest.raises(FileChangedError):
            store.put("c.pth", source, SAVED_NS, once(lambda: source.path.write_bytes(b"other")))
        assert store.files() == {}

    def test_a_cancelled_download_leaves_the_local_file(self, store):
        put(store, "c.pth", noise(LARGE))
        (target := Path("out/c.pth")).parent.mkdir()
        target.write_bytes(b"old")
        with pytest.raises(InterruptedError, match="cancelled"):
            store.download("c.pth", target, on_bytes=cancel)
        assert (os.listdir("out"), target.read_bytes()) == (["c.pth"], b"old")

    @pytest.mark.parametrize("new_size", [LARGE, 100])
    def test_a_file_replaced_during_its_download_is_of_one_version(
        self, store, new_size, monkeypatch
    ):
        # One range after the other, so that the later ones are asked for too late.
        monkeypatch.setattr(
            "sglog.storage.ranges.in_parallel", lambda *given: in_parallel(*given[:2], 1)
        )
        old, new = noise(LARGE), noise(new_size, seed=1)
        put(store, "c.pth", old)
        replace = once(lambda: put(store, "c.pth", new, SAVED_NS + 1))
        store.download("c.pth", Path("back"), on_bytes=replace)
        assert hash(Path("back").read_bytes()) in (hash(old), hash(new))

    def test_many_threads_at_once(self, store):
        def move(number):
            put(store, f"a/b/{number}", b"%d" % number)
            store.copy(f"a/b/{number}", f"kept/{number}")
            store.delete(f"a/b/{number}")
            return int(store.read(f"kept/{number}"))

        assert in_parallel(move, range(40)) == list(range(40))
        assert set(store.files()) == {f"kept/{number}" for number in range(40)}

    def test_log_wipe_resume_and_read(self, location, command, warnings):
        options = {"storage_location": location, "strict": True}
        with sglog.TensorBoardLogger(**options) as earlier:
            earlier.add_scalar("x", -1)
        with sglog.TensorBoardLogger(**options) as logger:
            logger.add_scalar("x", 1)
            logger.add_image("picture", torch.zeros(3, 4, 4))
            logger.add_checkpoint("c", weights := torch.rand(LARGE // 4))
        shutil.rmtree("runs")
        with sglog.TensorBoardLogger(resumed=True, **options) as logger:
            assert torch.equal(torch.load(logger.download_remote_ckpt("c")), weights)
            logger.add_scalar("x", 2)
        assert points("x") == [(0, 1), (1, 2)]

        read = sglog.read_run(f"{location}/experiment")
        assert list(read.scalars("x").values) == [1, 2]
        assert (read.status, read.tags["picture"]) == ("finished", "image")
        assert torch.equal(torch.load(read.download("c.pth", "out")), weights)
        listed = json.loads(command("ls", location, "--all", "--json").out)
        assert [row["last"]["x"] for row in listed] == [2, -1]
        assert "finished" in command("show", f"{location}/experiment").out
        command("sync", RUN, "--to", f"{location}/second")
        assert list(sglog.read_run(f"{location}/second/experiment").scalars("x").values) == [1, 2]
        assert all("earlier run" in warning for warning in warnings())
