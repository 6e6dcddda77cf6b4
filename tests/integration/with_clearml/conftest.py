import os

import pytest
from clearml_server import ACCESS_KEY, SECRET_KEY, ClearMLServer
from fault_proxy import FaultProxy
from paths import HELPERS

GUARD = str(HELPERS / "loopback_only")


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call():
    """Loggers share the client's process if their variables agree, which saves seconds."""
    del os.environ["PYTEST_CURRENT_TEST"]


@pytest.fixture(scope="session")
def running():
    with (
        ClearMLServer() as server,
        FaultProxy(server.port) as api,
        FaultProxy(server.port) as files,
    ):
        server.api, server.file_server = api, files
        yield server


@pytest.fixture(scope="session")
def conf(running):
    """What `clearml-init` writes."""
    return f"""
        api {{
            api_server: {running.api.url}
            web_server: {running.api.url}
            files_server: {running.file_server.url}
            credentials {{"access_key": "{ACCESS_KEY}", "secret_key": "{SECRET_KEY}"}}
        }}
    """


@pytest.fixture(scope="session")
def home(conf, tmp_path_factory):
    (folder := tmp_path_factory.mktemp("home")).joinpath("clearml.conf").write_text(conf)
    return folder


@pytest.fixture(autouse=True)
def server(isolated, running, home, monkeypatch):
    """An empty server, with the login in ~/clearml.conf. No process can look up another host."""
    for name in list(os.environ):
        if name.startswith(("CLEARML_", "TRAINS_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(home))
    monkeypatch.setenv("STOPPED_LOOKUPS", str(stopped := home / "stopped"))
    monkeypatch.setenv("PYTHONPATH", GUARD, prepend=os.pathsep)
    monkeypatch.syspath_prepend(GUARD)
    stopped.write_text("")
    running.clear()
    yield running
    running.api.set_outage(None)
    running.file_server.set_outage(None)
    assert not running.invalid, "\n".join(running.invalid)
    assert stopped.read_text() == ""
