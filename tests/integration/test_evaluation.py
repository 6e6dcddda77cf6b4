"""The evaluation kinds in the manual, the command, TensorBoard and a backend without panels."""

import json
import pickle

import numpy as np
import pytest
import torch
from plotly.graph_objects import Bar, Figure
from processes import wait_for
from readers import LOADERS, RUN, events, pixels, tensorboard
from samples import execute, sample

import sglog


def log_each_kind(logger):
    logger.add_pr_curve("pr", [0, 1], [0.2, 0.8], num_thresholds=2)
    logger.add_confusion_matrix("matrix", [0, 1], [1, 1], class_names=["007", "b"])
    logger.add_embedding("vectors", [[0.1, np.nan]], metadata=["a"])
    logger.add_mesh("mesh", np.eye(3), faces=[[0, 1, 2]])
    figure = Figure(Bar(y=[1, 2]))
    logger.add_figure("figure", figure)
    figure.data[0].y = [0, 0]


def test_the_samples_of_the_manual():
    execute(sample("evaluation.md", "add_confusion_matrix"))
    read = execute(sample("evaluation.md", "read_run"), sglog=sglog)
    assert (read["counts"].sum(), read["vectors"].shape) == (200, (200, 16))
    with sglog.TensorBoardLogger() as logger:
        execute(sample("evaluation.md", "add_mesh"), logger=logger, torch=torch)
        execute(sample("evaluation.md", "add_figure"), logger=logger)
    kinds = sglog.read_run(RUN).tags
    assert kinds == {"cloud": "mesh", "pyramid": "mesh", "valid/iou": "plotly"}


def test_export_writes_the_data(logger, command):
    log_each_kind(logger)
    logger.close()

    def exported(kind):
        return json.loads(command("export", RUN, "--json", "--kind", kind).out)["value"]

    assert exported("pr_curve")["precision"] == [0.5, 0]
    assert exported("confusion_matrix") == {"counts": [[0, 1], [0, 1]], "class_names": ["007", "b"]}
    assert exported("embedding") == {"vectors": [[0.1, "NaN"]], "metadata": {"label": ["a"]}}
    assert exported("mesh") == {"vertices": np.eye(3).tolist(), "faces": [[0, 1, 2]]}
    assert exported("plotly")["data"] == [{"y": [1, 2], "type": "bar"}]
    assert '""NaN""' in command("export", RUN, "--kind", "embedding").out
    media = pickle.loads(pickle.dumps(sglog.read_run(RUN).media("figure")))
    assert media.value["data"][0]["y"] == [1, 2]
    assert media.file.encode() in events().Tensors("figure")[0].tensor_proto.string_val[0]


def test_a_backend_without_panels_gets_pictures_and_files():
    received = []

    class Plain(sglog.Backend):
        def write(self, record):
            received.append(record)

    with sglog.TensorBoardLogger(backends=[Plain()]) as logger:
        log_each_kind(logger)
    assert [record.kind + record.path.suffix for record in received] == [
        *("image.png", "image.png", "file.npz", "file.glb", "file.html")
    ]
    for record in received[:2]:
        size = record.meta["height"], record.meta["width"]
        assert pixels(record.path.read_bytes()).shape[:2] == size
    assert received[0].value["tp"] == [1, 0]
    assert np.load(RUN / received[1].meta["files"]["data.npz"])["counts"].sum() == 2


@pytest.mark.slow
@pytest.mark.parametrize("loader", LOADERS)
def test_tensorboard_serves_them(logger, loader):
    log_each_kind(logger)
    logger.close()
    with tensorboard(RUN, loader) as board:
        wait_for(lambda: board.tags("text") == {"vectors", "figure"})
        (curve,) = board.get("plugin/pr_curves/pr_curves", run=".", tag="pr").json()["."]
        assert (curve["precision"], curve["recall"]) == ([0.5], [1])
        faces = board.get("plugin/mesh/data", run=".", tag="mesh", content_type="FACE", step=0)
        assert np.frombuffer(faces.content, np.int32).tolist() == [0, 1, 2]
        assert board.tags("images") == {"matrix"}
        assert board.get("plugin/projector/metadata", run=".", name="vectors:00000").text == "a\n"
