"""W&B gets what its own classes make from the same data."""

import json
import sys

import numpy as np
import wandb
from plotly.graph_objects import Figure, Scatter
from readers import RUN, pixels, records, wandb_media

import sglog

LABELS, GUESSES, SCORES = [0, 1, 1, 0], [0, 1, 0, 0], np.array([0.1, 0.9, 0.3, 0.6])
NAMES = ["007", "<b>", "never"]
POINTS, COLORS = np.array([[0, 0.5, 1], [1, 0, 0], [0, 1, 0]]), np.eye(3) * 255


def test_each_kind_equals_the_clients_own(wandb_server):
    figure = Figure(Scatter(x=np.arange(3), y=SCORES[:3], name="</script>"))
    with sglog.WandbLogger(strict=True) as logger:
        logger.add_pr_curve("pr", LABELS, SCORES, num_thresholds=3)
        logger.add_confusion_matrix("matrix", LABELS, GUESSES, class_names=NAMES)
        logger.add_confusion_matrix("large", [0, 40, 40], [0, 7, 7])
        logger.add_embedding("vectors", POINTS, metadata=NAMES)
        logger.add_mesh("cloud", POINTS, colors=COLORS)
        logger.add_mesh("mesh", POINTS, faces=[[0, 1, 2]])
        logger.log({"figure": figure})
    rows = [list(row) for row in zip(NAMES, POINTS.tolist(), strict=True)]
    with wandb.init() as run:
        chances = np.stack([1 - SCORES, SCORES], 1)
        run.log(
            {
                "pr": wandb.plot.pr_curve(LABELS, chances, classes_to_plot=[1], title="pr"),
                "matrix": wandb.plot.confusion_matrix(None, LABELS, GUESSES, NAMES, "matrix"),
                "vectors": wandb.Table(columns=["label", "embedding"], data=rows),
                "cloud": wandb.Object3D(np.hstack([POINTS, COLORS])),
                "mesh": wandb.Object3D(str(RUN / records(tag="mesh")[0]["path"])),
                "figure": wandb.Plotly(figure),
            }
        )
    ours, theirs = wandb_server.runs

    def held(run, key):
        (data,), (kind,) = wandb_media(run, key), [r[key]["_type"] for r in run.history if key in r]
        return kind, data if key == "mesh" else json.loads(data)

    for key in ("matrix_table", "vectors", "cloud", "mesh", "figure"):
        assert held(ours, key) == held(theirs, key), key
    charts = [run.raw_config["_wandb"]["value"]["visualize"] for run in (ours, theirs)]
    assert charts[0] == charts[1]
    # Its own curve is smoothed to 21 points. This one has the points that TensorBoard shows.
    assert held(ours, "pr_table")[1] == {
        "columns": held(theirs, "pr_table")[1]["columns"],
        "data": [["pr", 0.5, 1], ["pr", 0.5, 0.5]],
    }
    assert held(ours, "large_table")[1]["data"] == [["40", "7", 2], ["0", "0", 1]]
    picture = (RUN / records(tag="large")[0]["path"]).read_bytes()
    assert (pixels(wandb_media(ours, "large")[0]) == pixels(picture)).all()


def test_rare_values_arrive_too(wandb_server, monkeypatch):
    monkeypatch.setattr("sglog.backends.wandb.evaluation.MAX_EMBEDDING_NUMBERS", 5)
    figure = Figure(Scatter(name="损失"))
    metadata = {"embedding": [1, 2, "three"], "nested": [{"a": 1}, None, {"b": [2]}]}
    with sglog.WandbLogger(strict=True) as logger:
        logger.add_pr_curve("empty", [], [])
        logger.add_embedding("vectors", POINTS, metadata=metadata)
        logger.add_mesh("holes", [[np.nan] * 3])
    with sglog.TensorBoardLogger(resumed=True) as logger:
        logger.add_figure("figure", figure)
    monkeypatch.setitem(sys.modules, "plotly", None)  # as on a machine without it
    sglog.WandbLogger(resumed=True, strict=True).close()
    (run,) = wandb_server.runs
    assert json.loads(*wandb_media(run, "empty_table"))["data"] == []
    assert json.loads(*wandb_media(run, "holes")) == []
    assert json.loads(*wandb_media(run, "vectors")) == {
        "columns": ["embedding", "nested", "embedding_"],
        "data": [[1, {"a": 1}, [0, 0.5, 1]], ["three", {"b": [2]}, [0, 1, 0]]],
    }
    assert b"Plotly.newPlot" in wandb_media(run, "figure")[0]
