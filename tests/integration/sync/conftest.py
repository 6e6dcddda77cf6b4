import pytest
from stored_runs import Folder


@pytest.fixture(params=["s3", "folder"])
def store(request):
    return request.getfixturevalue("bucket") if request.param == "s3" else Folder()


@pytest.fixture
def mount():
    return Folder()
