import os
import shutil
import tempfile

import pytest
from fault_proxy import FaultProxy
from trackio_server import QUIET, TOKEN, Local, running_trackio

# Before Trackio is imported, and for the scripts that tests run: no account, and no telemetry.
for name in [name for name in os.environ if name.startswith(("TRACKIO_", "HF_", "GRADIO_"))]:
    del os.environ[name]
HOME = tempfile.mkdtemp(prefix="trackio-home-")
os.environ.update(QUIET, HF_HOME=HOME, TRACKIO_DIR=os.path.join(HOME, "trackio"))


def pytest_unconfigure():
    shutil.rmtree(HOME)


@pytest.fixture(scope="session")
def running_server():
    with running_trackio() as server:
        yield server


@pytest.fixture
def proxy(isolated, running_server):
    with FaultProxy(running_server.port) as proxy:
        yield proxy


@pytest.fixture
def server(running_server, proxy, monkeypatch):
    """Loggers go to it through the proxy, by the variables that Trackio's own client reads."""
    monkeypatch.setenv("TRACKIO_SERVER_URL", proxy.url)
    monkeypatch.setenv("TRACKIO_WRITE_TOKEN", TOKEN)
    return running_server


@pytest.fixture
def local():
    return Local()


@pytest.fixture(params=["local", "server"])
def place(request):
    return request.getfixturevalue(request.param)
