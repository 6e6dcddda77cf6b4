"""The contract of a store, on Google Cloud Storage and on Azure."""

import pytest
from store_contract import StoreContract


class TestEmulators(StoreContract):
    @pytest.fixture
    def location(self, service):
        return f"{service.url}/prefix"
