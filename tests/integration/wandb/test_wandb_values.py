"""W&B's own media objects pass through the run folder, and arrive in W&B as what they were."""

import json
from pathlib import Path

import plotly.graph_objects as go
import pytest
import wandb
from readers import pixels, wandb_media
from wandb_values import BOXES, FRAMES, MASK, PIXELS, POINTS, TETRAHEDRON, gif_file, wav_file

import sglog
from sglog.values import mp4


@pytest.mark.slow
@pytest.mark.oldest
def test_each_object_arrives_as_its_own_type(wandb_server, warnings):
    Path("clip.mp4").write_bytes(mp4.encode(FRAMES, 5))
    Path("shape.obj").write_text(TETRAHEDRON)
    names = {0: "road", 1: "car", 2: "bus"}
    layers = {
        "boxes": {"guess": {"box_data": BOXES, "class_labels": names}},
        "masks": {"truth": {"mask_data": MASK, "class_labels": names}},
    }
    cells = [wandb.Audio(wav_file()), wandb.Video("clip.mp4", format="mp4"), wandb.Html("<i>é</i>")]
    numbers = wandb.Table(["a", "b"], [[1, 2], [2, 5]])
    values = {
        "image": wandb.Image(PIXELS, caption="street", **layers),
        "table": wandb.Table(["sound", "clip", "page"], [cells]),
        "histogram": wandb.Histogram(np_histogram=([1, 3], [0, 1, 10])),
        "gif": wandb.Video(gif_file(), format="gif"),
        "mp4": wandb.Video("clip.mp4", format="mp4"),
        "audio": wandb.Audio(wav_file(), caption="hum"),
        "html": wandb.Html("<b>bold</b>"),
        "plotly": wandb.Plotly(go.Figure(go.Bar(y=[1, 2]))),
        "cloud": wandb.Object3D(POINTS),
        "shape": wandb.Object3D("shape.obj"),
        "line": wandb.plot.line(numbers, "a", "b", title="Rising"),
        "own": wandb.plot_table("me/mine", numbers, {"x": "a"}),
    }
    with sglog.WandbLogger() as logger:
        logger.log(values, step=3)

    (sent,) = wandb_server.runs
    held = {key: value for row in sent.history for key, value in row.items()}
    assert {row["global_step"] for row in sent.history} == {3} and warnings() == []
    assert {key: value["_type"] for key, value in held.items() if isinstance(value, dict)} == {
        **{key: f"{key}-file" for key in ("image", "table", "audio", "html", "plotly")},
        **dict.fromkeys(["gif", "mp4"], "video-file"),
        **dict.fromkeys(["cloud", "shape"], "object3D-file"),
        **dict.fromkeys(["line_table", "own_table"], "table-file"),
        "histogram": "histogram",
    }
    for key in "gif", "mp4", "audio", "html", "shape", "cloud":
        assert wandb_media(sent, key) == [Path(values[key]._path).read_bytes()], key
    assert (held["histogram"]["values"], held["histogram"]["bins"]) == ([1, 3], [0, 1, 10])
    assert held["audio"]["caption"] == "hum (global_step 3)"

    image = held["image"]
    assert (pixels(sent.files[image["path"]]) == PIXELS).all()
    assert (pixels(sent.files[image["masks"]["truth"]["path"]]) == MASK).all()
    assert json.loads(sent.files[image["boxes"]["guess"]["path"]])["box_data"][0] == BOXES[0]

    assert json.loads(*wandb_media(sent, "table"))["data"] == [["Audio", "Video", "Html"]]
    assert json.loads(*wandb_media(sent, "line_table"))["data"] == numbers.data
    panels = sent.raw_config["_wandb"]["value"]["visualize"]
    assert panels["line"]["panel_config"]["stringSettings"] == {"title": "Rising"}
    assert panels["own"]["panel_config"]["panelDefId"] == "me/mine"
