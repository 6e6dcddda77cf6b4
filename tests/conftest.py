import gc
import logging
import os
import runpy
import shlex
import signal
import socket
import sys
import uuid

import pytest
from fault_proxy import FaultProxy
from hypothesis import HealthCheck, settings
from readers import manifest
from released import restore
from s3_server import Bucket, aws_env, running_s3
from wandb_server import WandbServer

import sglog
from sglog.cli import main
from sglog.session import ref

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and the processes of the tests would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
if os.name == "posix" and signal.getsignal(signal.SIGHUP) is signal.SIG_IGN:  # under nohup
    signal.signal(signal.SIGHUP, lambda *_: None)  # a handler is not inherited

_FOREIGN = ("AWS_", "WANDB_", "SLURM_", "OMPI_", "PMI", "SGLOG_", "RANK", "LOCAL_", "NODE_RANK")
_FOREIGN += ("GROUP_RANK", "WORLD_SIZE", "TORCHELASTIC_", "JSM_", "MV2_", "PALS_", "MPI_", "PJRT_")
FAST_RETRIES = {
    f"WANDB_X_{client}_RETRY_WAIT_{bound}_SECONDS": "0.5"
    for client in ("GRAPHQL", "FILE_STREAM", "FILE_TRANSFER")
    for bound in ("MIN", "MAX")
}


def pytest_collection_finish():
    """Spare each garbage collection a walk over torch and all else that has been imported."""
    gc.freeze()


def _set_env(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


@pytest.fixture(scope="session")
def closed_url():
    """A port that is ours and refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch, closed_url):
    """An empty working directory, and no way to a real account or to anything off this machine."""
    for name in [name for name in os.environ if name.startswith(_FOREIGN)]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    _set_env(monkeypatch, aws_env(closed_url))
    _set_env(monkeypatch, {"WANDB_MODE": "disabled", "WANDB_ERROR_REPORTING": "false"})
    _set_env(monkeypatch, {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"})


@pytest.fixture
def logger():
    with sglog.TensorBoardLogger() as logger:
        yield logger


@pytest.fixture
def warnings(caplog):
    """A function that returns sglog's warnings so far."""
    caplog.set_level(logging.WARNING, "sglog")
    return lambda: [record.getMessage() for record in caplog.records if record.name == "sglog"]


def _end_wandb_session():
    """The client reads the environment once a session."""
    if "wandb" in sys.modules:
        from sglog.backends.wandb import client, internals

        for run_id in list(client._abandoned):  # or it would stay `wandb.run` in later tests
            client.finish_abandoned(run_id)
        internals.listen_through_teardown()
        internals.teardown()


@pytest.fixture
def wandb_server(isolated, monkeypatch, request):
    """Parametrize it indirectly with "tls" for a server with a private CA."""
    _end_wandb_session()  # a disabled logger of an earlier test has begun one too
    with WandbServer(tls=getattr(request, "param", None) == "tls") as server:
        _set_env(monkeypatch, {**server.env(), **FAST_RETRIES, "WANDB_SILENT": "true"})
        yield server
        server.set_outage(None)
        _end_wandb_session()
        assert server.unhandled == []


@pytest.fixture
def short_wait_for_lost_rows(monkeypatch):
    """sglog gives W&B 30 s to show a row before sending it again. The stand-in has no such lag."""
    monkeypatch.setattr("sglog.backends.wandb.ingestion._USUAL_WAIT_SECONDS", 3.0)


@pytest.fixture(scope="session")
def s3_port():
    with running_s3() as port:
        yield port


@pytest.fixture
def s3_proxy(isolated, s3_port, monkeypatch):
    with FaultProxy(s3_port) as proxy:
        _set_env(monkeypatch, aws_env(proxy.url))
        yield proxy


@pytest.fixture
def bucket(s3_port, s3_proxy):
    return Bucket(s3_port, f"bucket-{uuid.uuid4().hex[:12]}")


@pytest.fixture
def pickled_run(isolated):
    """The run that the first release's pickles stand for. They all have its id."""
    restore("pickled_run")
    yield
    ref._launches.pop(manifest()["id"], None)


@pytest.fixture
def command(capsys):
    """Runs it in this process, and returns what it printed."""

    def call(*arguments, expect=0):
        capsys.readouterr()
        try:
            code = main(list(map(str, arguments)))
        except SystemExit as stop:
            code = stop.code
        printed = capsys.readouterr()
        assert code == expect, printed
        return printed

    return call


@pytest.fixture
def shell(command, monkeypatch):
    """Runs a block of `python` and `sglog` commands in this process. Returns what sglog printed."""

    def follow(block):
        printed = ""
        for program, *arguments in map(shlex.split, block.splitlines()):
            if program == "python":
                monkeypatch.setattr(sys, "argv", arguments)
                runpy.run_path(arguments[0], run_name="__main__")
            else:
                assert program == "sglog"
                printed += command(*arguments).out
        return printed

    return follow
