"""A real Trackio server on loopback, and reading what it or the local store holds."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import requests
from processes import wait_for
from readers import RUN
from s3_server import free_port

QUIET = {
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
    "NO_PROXY": "127.0.0.1",
}
TOKEN = "dummy-write-token"
_SHOW = (
    "import sys, trackio; "
    "trackio.show(host='127.0.0.1', server_port=int(sys.argv[1]), share=False, open_browser=False)"
)


@contextlib.contextmanager
def running_trackio(**env):
    """Yields a `Server`, which has a folder of its own."""
    server = Server(free_port())
    with (
        tempfile.TemporaryDirectory(prefix="trackio-") as data,
        Path(data, "log").open("w+") as log,
    ):
        env = {**os.environ, **QUIET, "TRACKIO_DIR": data, "TRACKIO_WRITE_TOKEN": TOKEN, **env}
        command = [sys.executable, "-c", _SHOW, str(server.port)]
        with subprocess.Popen(command, cwd=data, env=env, stdout=log, stderr=log) as process:
            try:
                wait_for(lambda: process.poll() is not None or server.is_up(), timeout=180)
                assert process.poll() is None, Path(log.name).read_text()
                yield server
            finally:
                process.kill()


class Server:
    """Asks a server what its dashboard asks."""

    def __init__(self, port):
        self.port, self.url = port, f"http://127.0.0.1:{port}"
        self._session = requests.Session()
        self._session.trust_env = False

    def is_up(self):
        with contextlib.suppress(requests.ConnectionError):
            return self._session.get(f"{self.url}/version").ok

    def call(self, function, **arguments):
        headers = {"X-Trackio-Write-Token": TOKEN, "Connection": "close"}
        response = self._session.post(f"{self.url}/api/{function}", json=arguments, headers=headers)
        assert response.ok, response.text
        return response.json()["data"]

    def media(self, path):
        query = {"path": f"{self.call('get_settings')['media_dir']}/{path}"}
        response = self._session.get(f"{self.url}/file", params=query)
        assert response.ok, path
        return response.content


class Local:
    """The same of the local store, through the functions that a server would call."""

    def call(self, function, **arguments):
        from trackio import server

        return getattr(server, function)(**arguments)

    def media(self, path):
        from trackio.utils import MEDIA_DIR

        return (MEDIA_DIR / path).read_bytes()


class Held:
    """What a `Server` or `Local` holds of the run that a run folder names."""

    def __init__(self, place, folder=RUN, project="sglog"):
        (path,) = Path(folder).glob("trackio_id.*")
        self.place, self.project, self.id = place, project, path.name.removeprefix("trackio_id.")

    def call(self, function, **arguments):
        return self.place.call(function, project=self.project, **arguments)

    @property
    def config(self):
        return self.call("get_run_configs").get(self.id, {})

    @property
    def alerts(self):
        return self.call("get_alerts", run_id=self.id)

    def rows(self):
        """Each row's step, time and values as stored: the server's usual answers have no NaN."""
        query = (
            "SELECT step, timestamp, CAST(metrics AS TEXT) AS metrics FROM metrics "
            f"WHERE run_id = '{self.id}' ORDER BY id"
        )
        if self.project not in self.place.call("get_all_projects"):
            return []
        rows = self.call("query_project", query=query)["rows"]
        rows = [(row["step"], row["timestamp"], json.loads(row["metrics"])) for row in rows]
        return [row for row in rows if row[2]]

    def points(self, key):
        return [(step, values[key]) for step, _, values in self.rows() if key in values]

    def files(self):
        """The names in the run's artifact."""
        return sorted(
            entry["path"]
            for found in self.call("get_run_artifacts", run_id=self.id)["output"]
            for entry in self.call("get_artifact_manifest", name=found["name"], spec=None)[
                "manifest"
            ]
        )
