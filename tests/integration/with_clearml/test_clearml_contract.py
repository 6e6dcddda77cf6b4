import contextlib
import html
import json

import pytest

from sglog.backends.clearml import ClearMLBackend
from sglog.testing import BackendContract


def _unescaped(values):
    return [html.unescape(value) if isinstance(value, str) else value for value in values]


class TestClearML(BackendContract):
    kinds = ("scalar", "text", "image", "video", "audio", "histogram", "table", "plotly")

    @pytest.fixture(autouse=True)
    def _server(self, server):
        self.server = server

    def create_backend(self):
        return ClearMLBackend()

    def _task(self, run):
        (path,) = run.folder.glob("clearml_id.*")
        return self.server.tasks[path.suffix[1:]]

    def read(self, run, kind, name):
        for event in self._task(run).found(metric=name):
            if event["variant"] != "caption":
                yield event["iter"], event["timestamp"] / 1000, self._value(kind, event)

    def _value(self, kind, event):
        if kind == "scalar":
            is_plain = event["variant"] == event["metric"]
            return event["value"] if is_plain else float(event["variant"].split()[-1])
        if "url" in event:
            data = self.server.file(event["url"])
            return data.decode() if kind == "text" else data
        (trace,) = traces = json.loads(event["plot_str"])["data"]
        if kind == "table":
            columns = map(_unescaped, trace["cells"]["values"])
            return _unescaped(trace["header"]["values"]), list(zip(*columns, strict=True))
        return (trace["meta"], trace["y"]) if kind == "histogram" else traces

    def read_config(self, run):
        return {key.partition("/")[2]: value for key, value in self._task(run).params.items()}

    def read_status(self, run):
        words = {"completed": "finished", "failed": "failed", "stopped": "interrupted"}
        return words[self._task(run)["status"]]

    def read_alerts(self, run):
        for level, line in self._task(run).console:
            yield *line.partition(": ")[2].split("\n", 1), level

    def read_summary(self, run):
        return json.loads(self._task(run)["configuration"]["sglog/summary"]["value"])

    @contextlib.contextmanager
    def outage(self):
        self.server.api.set_outage("503")
        yield
        self.server.api.set_outage(None)
