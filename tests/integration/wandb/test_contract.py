"""The W&B backend keeps the contract."""

import contextlib
import json

import pytest
from readers import wandb_axis, wandb_text

from sglog.backends.wandb.backend import WandbBackend
from sglog.testing import BackendContract
from sglog.values import decode_glb

ALL_KINDS = ("scalar", "text", "image", "video", "audio", "histogram", "table")
ALL_KINDS += ("pr_curve", "confusion_matrix", "embedding", "mesh", "plotly")


def _decoded(kind, data):
    if kind in ("image", "video", "audio"):
        return data
    if data.startswith(b"glTF"):
        return decode_glb(data).vertices.tolist()
    held = json.loads(data)
    return {
        "table": lambda: (held["columns"], held["data"]),
        "pr_curve": lambda: [row[1:] for row in held["data"]],
        "confusion_matrix": lambda: [row for row in held["data"] if row[2]],
        "embedding": lambda: [row[-1] for row in held["data"]],
        "mesh": lambda: [point[:3] for point in held],
        "plotly": lambda: held["data"],
    }[kind]()


class TestWandb(BackendContract):
    kinds = ALL_KINDS

    @pytest.fixture(autouse=True)
    def _server(self, wandb_server):
        self.server = wandb_server

    def create_backend(self):
        return WandbBackend()

    def read(self, run, kind, name):
        held = self.server.run(run.id)
        key = f"{name}_table" if kind in ("pr_curve", "confusion_matrix") else name
        rows, axis = [row for row in held.history if key in row], wandb_axis(held, name)
        if kind == "scalar":
            rows = [row for row in rows if axis in row]  # else it is there as another's axis
            values = [float(row[name]) for row in rows]
        elif kind == "text":
            values = wandb_text(held, name)
        elif kind == "histogram":
            values = [(row[name]["bins"], row[name]["values"]) for row in rows]
        else:
            values = [_decoded(kind, held.files[row[key]["path"]]) for row in rows]
        # Neighbouring scalars share a row, and with it the time of the last.
        times = [None if kind == "scalar" else row["_timestamp"] for row in rows]
        return zip([row[axis] for row in rows], times, values, strict=True)

    def read_config(self, run):
        return self.server.run(run.id).config

    def read_alerts(self, run):
        levels = {"INFO": "info", "WARN": "warning", "ERROR": "error"}
        return [(*alert, levels[level]) for *alert, level in self.server.run(run.id).alerts]

    def read_summary(self, run):
        return self.server.run(run.id).summary

    def read_status(self, run):
        return {0: "finished", 1: "failed", 255: "interrupted"}[self.server.run(run.id).exit_code]

    @contextlib.contextmanager
    def outage(self):
        self.server.set_outage("503")
        yield
        self.server.set_outage(None)
