"""Reading a run back from each place, with that place's own reader."""

import contextlib
import html
import io
import json
import re
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import requests
import torch
from PIL import Image
from processes import wait_for
from s3_server import free_port, is_listening
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

import sglog

RUN = Path("runs/experiment")


def _refuse(constant):
    raise AssertionError(f"{constant} is not strict JSON")


def records(folder=RUN, **wanted):
    found = []
    for path in sorted(Path(folder).glob("records*.jsonl")):
        whole_lines = path.read_bytes().split(b"\n")[:-1]
        found += [json.loads(line, parse_constant=_refuse) for line in whole_lines]
    return [r for r in found if all(r.get(key) == value for key, value in wanted.items())]


def points(tag, folder=RUN):
    return [(r["step"], float(r["value"])) for r in records(folder, kind="scalar", tag=tag)]


def manifest(folder=RUN):
    return json.loads(Path(folder, "run.json").read_text())


def events(folder=RUN):
    everything = dict.fromkeys(["scalars", "images", "audio", "histograms", "tensors"], 0)
    return EventAccumulator(str(folder), size_guidance=everything).Reload()


def event_points(tag, folder=RUN):
    return [(event.step, event.value) for event in events(folder).Scalars(tag)]


def array_of(event):
    return make_ndarray(event.tensor_proto)


def projector(folder=RUN):
    """What TensorBoard's projector serves for a run, by the embeddings' names."""
    from tensorboard.plugins.base_plugin import TBContext
    from tensorboard.plugins.projector.projector_plugin import ProjectorPlugin
    from werkzeug.test import Client

    runs = types.SimpleNamespace(list_runs=lambda *_, **__: [types.SimpleNamespace(run_name=".")])
    routes = ProjectorPlugin(TBContext(logdir=str(folder), data_provider=runs)).get_plugin_apps()

    def get(route, **query):
        response = Client(routes[route]).get(query_string={"run": ".", **query})
        assert response.status_code == 200, response.text
        return response

    served = {}
    for item in get("/info").json["embeddings"] if get("/runs").json else ():
        name = item["tensorName"]
        vectors = np.frombuffer(get("/tensor", name=name).data, np.float32)
        served[name] = types.SimpleNamespace(
            vectors=vectors.reshape(item["tensorShape"]).tolist(),
            metadata=get("/metadata", name=name).text if "metadataPath" in item else None,
            sprite=pixels(get("/sprite_image", name=name).data) if "sprite" in item else None,
        )
    return served


def pixels(data):
    return np.asarray(Image.open(io.BytesIO(data)))


def wandb_definitions(run):
    """Each defined name's axis and summary codes. A plain dot in a name would mean nesting."""
    metrics = run.raw_config["_wandb"]["value"]["m"]
    return {
        metric["1"]: ("5" in metric and metrics[metric["5"] - 1]["1"], metric.get("7", []))
        for metric in metrics
        if "1" in metric
    }


def wandb_axis(run, key):
    """The key that W&B was told to plot `key` against."""
    return wandb_definitions(run)[key.replace(".", "\\.")][0].replace("\\.", ".")


def wandb_points(run, key, axis="global_step"):
    return [(row[axis], row[key]) for row in run.history if key in row and axis in row]


def wandb_media(run, key):
    return [run.files[row[key]["path"]] for row in run.history if key in row]


def wandb_text(run, key):
    pages = (page.decode() for page in wandb_media(run, key))
    return [html.unescape(re.fullmatch(r"(?s).*?<pre>\n([^<]*)</pre>", page)[1]) for page in pages]


class Board:
    def __init__(self, url):
        self.url = url

    def get(self, route, **query):
        response = requests.get(f"{self.url}/data/{route}", params=query, timeout=30)
        response.raise_for_status()
        return response

    def tags(self, plugin, run="."):
        return set(self.get(f"plugin/{plugin}/tags").json().get(run, ()))

    def wait_for_tag(self, tag, run="."):
        wait_for(lambda: tag in self.tags("scalars", run))

    def points(self, tag, run="."):
        rows = self.get("plugin/scalars/scalars", run=run, tag=tag).json()
        return [(step, value) for _, step, value in rows]

    def texts(self, tag):
        return [item["text"] for item in self.get("plugin/text/text", run=".", tag=tag).json()]

    def images(self, tag):
        listed = self.get("plugin/images/images", run=".", tag=tag).json()
        return [self.get(f"plugin/images/individualImage?{item['query']}") for item in listed]

    def hparams(self):
        return self._session_group()["hparams"]

    def results(self):
        """The metrics' columns in the HParams table."""
        return {m["name"]["tag"]: m["value"] for m in self._session_group()["metricValues"]}

    def _session_group(self):
        query = {"experimentName": "", "startIndex": 0, "sliceSize": 9}
        query["allowedStatuses"] = ["STATUS_UNKNOWN"]
        url = f"{self.url}/data/plugin/hparams/session_groups"
        (group,) = requests.post(url, json=query, timeout=30).json()["sessionGroups"]
        return group


LOADERS = ("rust", "python")


@contextlib.contextmanager
def tensorboard(folder, loader):
    port = free_port()
    command = [sys.executable, "-m", "tensorboard.main", f"--logdir={folder}", f"--port={port}"]
    command += ["--host=127.0.0.1", f"--load_fast={str(loader == 'rust').lower()}"]
    command += ["--samples_per_plugin=scalars=1000000", "--reload_interval=1"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        try:
            wait_for(lambda: is_listening(port))
            yield Board(f"http://127.0.0.1:{port}")
        finally:
            server.terminate()


def files_with(*texts):
    files = [path for path in RUN.rglob("*") if path.is_file()]
    assert {"config.json", "run.json", "experiment_logs.txt"} <= {path.name for path in files}
    assert any("tfevents" in path.name for path in files)
    return [(path, text) for path in files for text in texts if text.encode() in path.read_bytes()]


def saved_checkpoints():
    return sorted(path.stem for path in RUN.glob("*.pth"))


def load_checkpoint(name):
    return torch.load(RUN / f"{name}.pth", weights_only=True)


def strict_json(text):
    return json.loads(text, parse_constant=_refuse)


def read_points(read, tag, **axis):
    scalars = read.scalars(tag, **axis)
    return list(zip(scalars.steps.tolist(), scalars.values.tolist(), strict=True))


def last_file(logger):
    logger.flush()
    return (RUN / records()[-1]["path"]).read_bytes()


def last_data(logger, tag="x"):
    """The value that `read_run` gives for a tag's last step."""
    logger.flush()
    return sglog.read_run(RUN).media(tag).value


def last_value(logger):
    logger.flush()
    return records()[-1]["value"]
