"""The Trackio backend keeps the contract, with the local store and with a server."""

import contextlib
import html
import json
import re

import pytest
from readers import RUN
from trackio_server import Held

import sglog
from sglog.backends.trackio import TrackioBackend
from sglog.testing import BackendContract
from sglog.values import decode_glb


class TestLocal(BackendContract):
    kinds = ("scalar", "text", "image", "video", "audio", "histogram", "table", "mesh", "plotly")

    @pytest.fixture(autouse=True)
    def _place(self, local):
        self.place = local

    def create_backend(self):
        return TrackioBackend()

    def held(self, run):
        return Held(self.place, run.folder, run.project_name)

    def read(self, run, kind, name):
        """A row has one time for all its values, and a server sets its own."""
        key = {"a\\b": "__a%5Cb", "a\nb": "__a%0Ab"}.get(name, name)
        return [(step, None, self.decoded(kind, v)) for step, v in self.held(run).points(key)]

    def decoded(self, kind, value):
        if kind == "scalar":
            return float(value)
        if kind == "histogram":
            return value["bins"], value["values"]
        if kind == "table":
            return list(value["_value"][0]), [list(row.values()) for row in value["_value"]]
        data = self.place.media(value["file_path"])
        if kind == "text":
            return html.unescape(re.search("(?s)<pre.*?>\n([^<]*)</pre>$", data.decode())[1])
        if kind == "plotly":
            arguments = re.split(r'Plotly\.newPlot\(\s*"figure",\s*', data.decode())[1]
            return json.JSONDecoder().raw_decode(arguments)[0]
        return decode_glb(data).vertices.tolist() if kind == "mesh" else data

    def read_config(self, run):
        return self.held(run).config

    def read_alerts(self, run):
        levels = {"info": "info", "warn": "warning", "error": "error"}
        return [(a["title"], a["text"], levels[a["level"]]) for a in self.held(run).alerts]

    def read_summary(self, run):
        return self.held(run).config["sglog/summary"]

    def read_status(self, run):
        return self.held(run).config["sglog/status"]


def test_wandbs_page_is_rendered(local):
    import wandb

    with sglog.TrackioLogger() as logger:
        logger.log({"page": wandb.Html("<b>bold</b>")}, step=3)
    ((step, page),) = Held(local, RUN, "sglog").points("page")
    assert (step, page["_type"]) == (3, "trackio.html")
    assert local.media(page["file_path"]) == b"<b>bold</b>"


class TestServer(TestLocal):
    @pytest.fixture(autouse=True)
    def _place(self, server, proxy):
        self.place, self.proxy = server, proxy

    @contextlib.contextmanager
    def outage(self):
        self.proxy.set_outage("503")
        yield
        self.proxy.set_outage(None)
