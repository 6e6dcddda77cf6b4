"""W&B gets layers and media cells as its own classes make them from the same data."""

import json
import shutil

import numpy as np
import pytest
import wandb
from readers import RUN, pixels, records

import sglog
from sglog.cli import main

TAG = "valid/sample.1"
PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
MASK = np.arange(48).reshape(6, 8) % 3
NAMES = {0: "road", 1: "007", 2: "é", 3: "never"}


def ours(**changes):
    boxes = sglog.Boxes([[0.1, 1, 9.5, 5], [-2, 0, 3, 3]], [2, 1], [0.9, 1 / 3])
    layers = {"boxes": {"prediction": boxes, "truth": []}, "masks": {"prediction": MASK}}
    return sglog.Image(PIXELS, "HWC", **{**layers, "class_names": NAMES, **changes})


def theirs(caption=None):
    def box(left, top, right, bottom, class_id, score):
        position = {"minX": left, "minY": top, "maxX": right, "maxY": bottom}
        return {
            "position": position,
            "domain": "pixel",
            "class_id": class_id,
            "scores": {"score": score},
        }

    data = {"prediction": [box(0.1, 1, 9.5, 5, 2, 0.9), box(-2, 0, 3, 3, 1, 1 / 3)], "truth": []}
    boxes = {name: {"box_data": item, "class_labels": NAMES} for name, item in data.items()}
    masks = {"prediction": {"mask_data": MASK, "class_labels": NAMES}}
    return wandb.Image(PIXELS, caption=caption, boxes=boxes, masks=masks)


def resolved(value, files):
    """A payload with the contents of its files in place of their names, sizes and digests."""
    if isinstance(value, dict):
        kept = value.keys() - {"sha256", "size", "digest"}
        return {key: resolved(value[key], files) for key in kept}
    if isinstance(value, list):
        return [resolved(item, files) for item in value]
    if isinstance(value, str) and value.startswith("media/"):
        data = files[value]
        return json.loads(data) if value.endswith(".json") else pixels(data).tolist()
    return value


def payloads(run, key):
    return [resolved(row[key], run.files) for row in run.history if key in row]


def class_labels(run):
    config = run.raw_config["_wandb"]["value"]
    return config["bounding_box/class_labels"], config["mask/class_labels"]


def table_of(server, run):
    (artifact,) = [a for a in server.artifacts if run.id in a.name and a.type == "run_table"]
    (name,) = [name for name in artifact.files if name.endswith(".table.json")]
    table = json.loads(artifact.files[name])
    types = table["column_types"]["params"]["type_map"]
    is_media = {column: "image-file" in json.dumps(kind) for column, kind in types.items()}
    return table["columns"], is_media, resolved(table["data"], artifact.files)


@pytest.mark.parametrize("ending", ["live", "resume", "sync"])
def test_payloads_equal_the_clients_own(wandb_server, ending):
    key = "tensorboard" if ending == "sync" else "wandb"
    with sglog.create_logger(key) as logger:
        logger.log({TAG: ours(), "list": [ours(), ours()]}, 5)
        logger.add_table("table", {"id": [1, 2], "picture": [ours(caption="a"), None]})
    if ending == "resume":
        with sglog.WandbLogger(resumed=True) as logger:
            logger.add_scalar("loss", 1)
    elif ending == "sync":
        assert main(["sync", str(RUN), "--to", "wandb"]) == 0
    with wandb.init(project="sglog") as run:
        step = "global_step 5"
        table = wandb.Table(columns=["id", "picture"], data=[[1, theirs("a")], [2, None]])
        run.log({TAG: theirs(step), "list": [theirs(step), theirs(step)], "table": table})
    sent, direct = wandb_server.runs
    assert payloads(direct, TAG)[0]["masks"]["prediction"]["path"] == MASK.tolist()
    assert payloads(sent, TAG) == payloads(direct, TAG)
    assert payloads(sent, "list") == payloads(direct, "list")
    assert class_labels(sent) == class_labels(direct)
    assert table_of(wandb_server, sent) == table_of(wandb_server, direct)


def test_what_the_clients_classes_refuse_still_arrives(wandb_server):
    sound = {"array": np.zeros(9), "sampling_rate": 8000}
    with sglog.WandbLogger(strict=True) as logger:
        for name in ("cat", "dog"):
            boxes = sglog.Boxes([[0, 0, 4, 4], [0, np.nan, 1, 1]], [name] * 2)
            logger.log({"odd": ours(boxes=boxes, masks=MASK - 1, class_names=None)})
        logger.log({"wide": ours(masks=MASK * 200)})
        logger.add_table("table", [[ours(boxes=[], masks=None, class_names=None), sound], [1, 2]])
    (sent,) = wandb_server.runs
    first, _ = payloads(sent, "odd")
    assert first["masks"]["mask"]["path"] == ((MASK - 1) % 256).tolist()
    (box,) = first["boxes"]["boxes"]["path"]["box_data"]
    labels = class_labels(sent)[0]["odd_wandb_delimeter_boxes"]["value"]
    assert labels[str(box["class_id"])] == "cat" and "dog" in labels.values()
    drawn = pixels((RUN / records(tag="wide")[0]["path"]).read_bytes())
    assert payloads(sent, "wide")[0]["path"] == drawn.tolist()
    (artifact,) = wandb_server.artifacts
    assert {"png", "wav"} <= {name.rpartition(".")[2] for name in artifact.files}


def test_layers_and_cells_come_from_storage_on_a_new_machine(wandb_server, tmp_path):
    stored = {"storage_location": tmp_path / "store"}
    with sglog.TensorBoardLogger(**stored) as logger:
        logger.log({TAG: ours(), "table": [{"picture": ours()}]})
    shutil.rmtree(RUN)
    sglog.WandbLogger(**stored, resumed=True, strict=True).close()
    (sent,) = wandb_server.runs
    (cell,) = table_of(wandb_server, sent)[2][0]
    for picture in (payloads(sent, TAG)[0], cell):
        assert picture["path"] == PIXELS.tolist()
        assert picture["masks"]["prediction"]["path"] == MASK.tolist()
