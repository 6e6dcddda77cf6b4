"""The contract of a store, on those that need no extra. `with_emulators` has the others."""

import uuid

import fsspec
import pytest
from store_contract import StoreContract

pytestmark = pytest.mark.slow


class TestS3(StoreContract):
    @pytest.fixture
    def location(self, bucket):
        return f"{bucket.url}/prefix"


class TestFolder(StoreContract):
    @pytest.fixture
    def location(self, tmp_path):
        return str(tmp_path.resolve() / "mount")


class TestAnotherFileSystem(StoreContract):
    @pytest.fixture
    def location(self):
        yield f"memory://{uuid.uuid4().hex}"
        fsspec.filesystem("memory").store.clear()
