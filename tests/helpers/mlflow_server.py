"""A real `mlflow server` on loopback, and reading it with MLflow's own client."""

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import requests
from processes import wait_for
from s3_server import free_port

QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "NO_PROXY": "127.0.0.1",
}


@contextlib.contextmanager
def running_mlflow(*flags, **env):
    """Yields the port."""
    port = free_port()
    command = [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", f"--port={port}"]
    command += ["--workers=1", "--backend-store-uri=sqlite:///mlflow.db", *flags]
    with tempfile.TemporaryDirectory(prefix="mlflow-") as data, Path(data, "log").open("w+") as log:
        env = {**os.environ, **QUIET, "HOME": data, **env}
        server = psutil.Popen(command, cwd=data, env=env, stdout=log, stderr=subprocess.STDOUT)
        try:
            wait_for(lambda: server.poll() is not None or _is_healthy(port), timeout=180)
            assert server.poll() is None, Path(log.name).read_text()
            yield port
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                for process in (*server.children(recursive=True), server):
                    process.kill()
            server.wait()


def _is_healthy(port):
    with contextlib.suppress(requests.ConnectionError), requests.Session() as session:
        session.trust_env = False
        return session.get(f"http://127.0.0.1:{port}/health", timeout=60).ok


class Held:
    """What MLflow holds of one run."""

    def __init__(self, client, run_id):
        self.client, self.id = client, run_id
        run = client.get_run(run_id)
        self.info, self.params, self.tags = run.info, run.data.params, run.data.tags
        self.keys = set(run.data.metrics)

    def history(self, key):
        metrics = self.client.get_metric_history(self.id, key)
        return sorted(metrics, key=lambda metric: (metric.timestamp, metric.step))

    def points(self, key):
        return [(metric.step, metric.value) for metric in self.history(key)]

    def names(self, folder=None):
        found = []
        for item in self.client.list_artifacts(self.id, folder):
            found += self.names(item.path) if item.is_dir else [item.path]
        return found

    def read(self, name):
        with tempfile.TemporaryDirectory() as folder:
            return Path(self.client.download_artifacts(self.id, name, folder)).read_bytes()
