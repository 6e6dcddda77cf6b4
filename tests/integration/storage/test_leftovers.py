"""The temporary files that a killed upload leaves in a folder or on another file system."""

import uuid

import fsspec
import pytest
from readers import RUN
from store_contract import noise, once, put

from sglog.storage import open_store


@pytest.mark.parametrize("scheme", ["file", "memory"])
def test_only_the_stores_own_stale_ones_are_removed(scheme, tmp_path):
    filesystem = fsspec.filesystem(scheme, auto_mkdir=True)
    location = str(tmp_path / "mount") if scheme == "file" else f"memory://{uuid.uuid4().hex}"
    stale = [".sglog-tmp-1", "media/a/.sglog-tmp-2", "previous/x/.sglog-tmp-3"]
    kept = ["3/run.json", "3/media/.sglog-tmp-4", "previous/x/run.json"]
    for name in stale + kept:
        filesystem.pipe_file(f"{location}/run/{name}", b"1")
    store = open_store(location, "run", RUN)
    put(store, "c.pth", data := noise(2**21), on_bytes=once(store.abort_unfinished_uploads))
    assert [name for name in stale + kept if filesystem.exists(f"{location}/run/{name}")] == kept
    assert store.read("c.pth") == data
