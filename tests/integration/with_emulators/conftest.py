"""Emulators of Google Cloud Storage and Azure on loopback. `nox -s emulators` installs them."""

import base64
import contextlib
import json
import os
import subprocess
import sys
import uuid
from dataclasses import dataclass

import pytest
import requests
from azure.storage.blob import BlobServiceClient
from fault_proxy import FaultProxy
from processes import wait_for
from s3_server import free_port, is_listening

ACCOUNT, KEY = "testing", base64.b64encode(b"the key of an emulator and no more").decode()
# Without these, gcsfs would look for Google's metadata server.
os.environ.update(DO_NOT_TRACK="1", NO_GCE_CHECK="true")


@dataclass
class Service:
    url: str
    options: dict
    proxy: FaultProxy


@contextlib.contextmanager
def _running(*command, **env):
    """Yields the port, which is added to the command."""
    port, quiet = free_port(), {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*command, str(port)], env={**os.environ, **env}, **quiet) as server:
        try:
            wait_for(lambda: is_listening(port))
            yield port
        finally:
            server.kill()


@pytest.fixture(scope="session")
def gcs_port():
    program = [sys.executable, "-m", "gcp_storage_emulator", "start"]
    with _running(*program, "--in-memory", "--host", "127.0.0.1", "--port") as port:
        yield port


@pytest.fixture(scope="session")
def azure_port():
    flags = ["--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--silent"]
    program = [os.environ["AZURITE_BLOB"], *flags, "--blobHost", "127.0.0.1", "--blobPort"]
    with _running(*program, AZURITE_ACCOUNTS=f"{ACCOUNT}:{KEY}") as port:
        yield port


def _make_bucket(endpoint, name):
    requests.post(f"{endpoint}/storage/v1/b", json={"name": name}, timeout=30).raise_for_status()
    return f"gs://{name}", {"token": "anon", "project": "testing", "endpoint_url": endpoint}


def _make_container(endpoint, name):
    text = f"AccountName={ACCOUNT};AccountKey={KEY};BlobEndpoint={endpoint}/{ACCOUNT}"
    BlobServiceClient.from_connection_string(text).create_container(name)
    return f"az://{name}", {"connection_string": text}


@pytest.fixture(params=["gcs", "azure"])
def service(request, isolated, monkeypatch):
    """An empty bucket or container, whose options are also in the environment."""
    for name in [name for name in os.environ if name.startswith(("AZURE_", "FSSPEC_", "GOOGLE_"))]:
        monkeypatch.delenv(name)
    make = _make_bucket if request.param == "gcs" else _make_container
    with FaultProxy(request.getfixturevalue(f"{request.param}_port")) as proxy:
        url, options = make(proxy.url, f"bucket-{uuid.uuid4().hex[:12]}")
        monkeypatch.setenv("SGLOG_STORAGE_OPTIONS", json.dumps(options))
        yield Service(url, options, proxy)
