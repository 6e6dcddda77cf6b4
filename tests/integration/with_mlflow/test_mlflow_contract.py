"""The MLflow backend keeps the contract, with a server and without one."""

import contextlib
import io
import json
import math
import re
import sys

import mlflow
import numpy as np
import pytest

from sglog.backends.mlflow import names
from sglog.backends.mlflow.backend import MLflowBackend
from sglog.testing import BackendContract
from sglog.values import decode_glb


class TestServer(BackendContract):
    kinds = ("scalar", "text", "image", "video", "audio", "histogram", "table")
    kinds += ("pr_curve", "confusion_matrix", "embedding", "mesh", "plotly")

    @pytest.fixture(autouse=True)
    def _server(self, proxy, client, held):
        self.proxy, self.uri, self.client = proxy, proxy.url, client
        self.held = lambda run: held(run.folder, self.client)

    def create_backend(self):
        return MLflowBackend(tracking_uri=self.uri)

    def as_stored(self, number):
        return math.copysign(sys.float_info.max, number) if math.isinf(number) else number

    def read(self, run, kind, name):
        held, series = self.held(run), re.escape(names.series(name))
        if kind == "scalar":
            return [(m.step, m.timestamp / 1000, m.value) for m in held.history(names.key(name))]
        if kind == "image":
            folder, pattern = "images", rf"images/{series}\+step\+(\d+)\+timestamp\+(\d+).*\.png"
        else:
            folder, pattern = f"media/{kind}", rf"media/{kind}/{series}/(\d+)_(\d+)_\d+\.\w+"
        files = filter(None, (re.fullmatch(pattern, path) for path in held.names(folder)))
        return [(int(f[1]), int(f[2]) / 1000, _decoded(kind, held.read(f[0]))) for f in files]

    def read_config(self, run):
        held = self.held(run)
        return {key: held.tags.get(f"sglog.current.{key}", v) for key, v in held.params.items()}

    def read_alerts(self, run):
        held = self.held(run)
        for path in held.names("media/alert"):
            level, title, text = re.split(": |\n", held.read(path).decode(), maxsplit=2)
            yield title, text, level.lower()

    def read_summary(self, run):
        held = self.held(run)
        latest = self.client.get_run(held.info.run_id).data.metrics
        return {**latest, "note": held.tags["sglog.summary.note"]}

    def read_status(self, run):
        statuses = {"FINISHED": "finished", "FAILED": "failed", "KILLED": "interrupted"}
        return statuses[self.held(run).info.status]

    @contextlib.contextmanager
    def outage(self):
        self.proxy.set_outage("503")
        yield
        self.proxy.set_outage(None)


def _decoded(kind, data):
    if kind == "pr_curve":
        return [(p, r) for _, tp, fp, _, _, p, r in json.loads(data)["data"] if tp + fp]
    if kind == "confusion_matrix":
        return json.loads(data)["data"]
    if kind == "embedding":
        return np.load(io.BytesIO(data))["vectors"].tolist()
    if kind == "mesh":
        return decode_glb(data).vertices.tolist()
    if kind == "plotly":
        arguments = re.split(r'Plotly\.newPlot\(\s*"figure",\s*', data.decode())[1]
        return json.JSONDecoder().raw_decode(arguments)[0]
    if fields := {"histogram": ("edges", "counts"), "table": ("columns", "data")}.get(kind):
        return [json.loads(data)[field] for field in fields]
    return data.decode() if kind == "text" else data


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    folder = tmp_path_factory.mktemp("database")
    uri = f"sqlite:///{folder / 'mlflow.db'}"
    mlflow.MlflowClient(uri).create_experiment("sglog-contract", (folder / "artifacts").as_uri())
    return uri


class TestDatabase(TestServer):
    outage = BackendContract.outage

    @pytest.fixture(autouse=True)
    def _database(self, _server, database):
        self.uri, self.client = database, mlflow.MlflowClient(database)
