import os
from pathlib import Path

import pytest
from fault_proxy import FaultProxy
from mlflow_server import QUIET, Held, running_mlflow
from readers import RUN

# Before MLflow is imported, and for the scripts that tests run: no account, and no telemetry.
for name in [name for name in os.environ if name.startswith(("MLFLOW_", "DATABRICKS_"))]:
    del os.environ[name]
os.environ.update(QUIET)


@pytest.fixture(scope="session")
def mlflow_port():
    with running_mlflow() as port:
        yield port


@pytest.fixture(autouse=True)
def proxy(isolated, mlflow_port, monkeypatch, tmp_path_factory):
    """Loggers reach the server through it."""
    for name in ("HOME", "USERPROFILE"):  # MLflow looks for credentials there
        monkeypatch.setenv(name, str(tmp_path_factory.getbasetemp()))
    with FaultProxy(mlflow_port) as proxy:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", proxy.url)
        yield proxy


@pytest.fixture
def bucket(bucket, s3_proxy, monkeypatch):
    """MLflow keeps its S3 clients, and tells them apart by this variable."""
    monkeypatch.setenv("MLFLOW_S3_ENDPOINT_URL", s3_proxy.url)
    return bucket


@pytest.fixture
def client(mlflow_port):
    import mlflow

    return mlflow.MlflowClient(f"http://127.0.0.1:{mlflow_port}")


@pytest.fixture
def held(client):
    """A function that reads the MLflow run which a run folder names."""

    def held(folder=RUN, client=client):
        (path,) = Path(folder).glob("mlflow_id.*")
        return Held(client, path.name.removeprefix("mlflow_id."))

    return held
