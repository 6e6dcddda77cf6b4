"""How a run looks in MLflow, and that MLflow's limits are kept."""

import io
import json
import math
import os
import shutil
from pathlib import Path

import mlflow
import new_kinds
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from mlflow.utils import validation
from mlflow.utils.uri import validate_path_is_safe
from PIL import Image
from readers import RUN, manifest

import sglog
from sglog.backends import urls
from sglog.backends.mlflow import names, server

ODD_NAMES = st.text("ab./ ~%#?:\\\n+é📉", min_size=1, max_size=6) | st.text(min_size=1)
ODD_NAMES |= st.sampled_from(["con", "NUL.txt", "images", "x" * 251, "é" * 250, "a." + "é" * 200])


@pytest.fixture
def logger():
    with sglog.MLflowLogger(strict=True) as logger:
        yield logger


@settings(max_examples=500)
@given(ODD_NAMES)
def test_any_name_becomes_one_that_mlflow_accepts(name):
    key = names.key(name)
    validation._validate_metric(key, 0, 0, 0)
    validation._validate_tag(names.tag_key("name", key), "")
    assert names.key(key) != key or key == name  # else the two would merge
    file = "/".join(part for part in name.split("/") if part) or "x"
    for path in (f"media/{names.series(name)}", names.artifact(file)):
        assert validate_path_is_safe(path, validate_windows_aliases=True) == path
        assert max(len(part.encode()) for part in path.split("/")) < 240


def test_file_names_that_are_not_utf8_stay_apart():
    first, second = names.artifact("data/caf\udce9.txt"), names.artifact("data/caf\udce8.txt")
    assert first != second
    assert first.startswith("data/caf_--") and first.endswith(".txt") and first.isascii()


def test_a_password_with_a_slash_is_kept_out():
    uri = "postgresql://me:se/cret@db.example/runs"
    assert urls.public(uri) == "postgresql://db.example/runs"
    assert urls.scrubbed(f"no answer from {uri}", uri) == f"no answer from {urls.public(uri)}"
    for plain in ("http://db.example:5000/a@b", "http://[::1]:5000/a@b", "sqlite:///C:/a@b.db"):
        assert urls.public(plain) == plain


def test_the_run_has_its_names_and_tags(client, held):
    project, tags = "o'brien's `lab` %_/é", {"team": "vision", "n": 3, "a?": "b", "api_key": "k"}
    with sglog.MLflowLogger(project, "it's/3", tags=tags) as logger:
        assert held("runs/it's/3").info.status == "RUNNING"
    run = held("runs/it's/3")
    assert run.id == logger.mlflow_id
    assert client.get_experiment(run.info.experiment_id).name == project
    assert run.info.run_name == "it's/3"
    wanted = {"team": "vision", "n": "3", names.key("a?"): "b", "api_key": "***"}
    assert wanted.items() <= run.tags.items()
    assert run.tags["sglog.id"] == manifest("runs/it's/3")["id"]
    assert run.tags["mlflow.source.name"] == manifest("runs/it's/3")["launches"][0]["command"][0]


def test_tags_say_what_a_key_cannot(logger, held):
    logger.add_scalar("train/loss é", 1, 7)
    logger.add_scalar("acc@1", 2, sglog.EpochNumber(3))
    logger.add_histogram("weights", [1, math.nan, math.inf], global_step=4)
    logger.close()
    run = held()
    (odd,) = run.keys - {"train/loss é", "weights/non_finite"}
    assert odd.startswith("acc_1--") and run.points(odd) == [(3, 2)]
    assert (run.tags[f"sglog.name.{odd}"], run.tags[f"sglog.axis.{odd}"]) == ("acc@1", "epoch")
    assert run.points("train/loss é") == [(7, 1)]
    assert run.points("weights/non_finite") == [(4, 2)]


def test_wandbs_page_and_chart_are_a_page_and_a_picture_with_a_table(logger, held):
    import wandb

    chart = wandb.plot.line(wandb.Table(["a", "b"], [[1, 2], [2, 5]]), "a", "b")
    cells = wandb.Table(["page"], [[wandb.Html("<i>x</i>")]])
    logger.log({"page": wandb.Html("<b>bold</b>"), "line": chart, "cells": cells}, step=3)
    logger.close()
    run = held()
    (page,) = run.names("media/text")
    assert page.endswith(".html") and run.read(page) == b"<b>bold</b>"
    assert json.loads(run.read(*run.names("media/chart")))["data"] == [[1, 2], [2, 5]]
    assert json.loads(run.read(*run.names("media/table")))["data"] == [["<i>x</i>"]]
    assert any(name.endswith(".png") for name in run.names("images"))


def test_requests_stay_within_the_limits(logger, held, monkeypatch):
    batches, send = [], server.send

    def spy(url, method, path, *arguments, **options):
        batches.extend([options["json"]] if path.endswith("log-batch") else [])
        return send(url, method, path, *arguments, **options)

    monkeypatch.setattr(server, "send", spy)
    logger.add_config("many", {f"p{number}": number for number in range(250)})
    logger.add_config("long", {f"q{number}": "📉" * 7000 for number in range(30)})
    logger.add_scalars({f"{'损' * 240}{n}": n for n in range(1100)}, sglog.EpochNumber(0))
    logger.add_scalars({f"m{n}": n for n in range(1100)})
    logger.close()
    run = held()
    assert (len(run.params), len(run.keys)) == (280, 2200)
    assert len(run.params["q0"]) == validation.MAX_PARAM_VAL_LENGTH
    assert json.loads(run.read("config.json"))["long"]["q0"] == "📉" * 7000
    for batch in batches:
        validation._validate_batch_log_limits(batch["metrics"], batch["params"], batch["tags"])
        validation._validate_batch_log_api_req(json.dumps(batch))
    assert len(batches) > 10


def test_configs_become_params(held):
    config = {"lr": 0.1, "net": {"depth": 3, "act": None}, "net/depth": 4, "sizes": [1, 2]}
    with sglog.MLflowLogger(training_params={**config, "password": "hunter2", "": "a\0b"}):
        pass
    params = held().params
    assert {"lr": "0.1", "net/act": "None", "sizes": "[1, 2]"}.items() <= params.items()
    assert sorted(v for key, v in params.items() if key.startswith("net/depth")) == ["3", "4"]
    assert (params["password"], params[names.key("")]) == ("***", "a\\0b")
    for lr in (0.2, 0.1):
        sglog.MLflowLogger(resumed=True, training_params={"lr": lr}, strict=True).close()
        run = held()
        assert (run.params["lr"], run.tags["sglog.current.lr"]) == ("0.1", str(lr))
        assert json.loads(run.read("config.json"))["training_params"]["lr"] == lr


def test_media_are_where_mlflow_looks_for_them(logger, client, held):
    logger.add_image("valid/sample", np.ones((3, 600, 300)), global_step=5, caption="a cat")
    logger.add_text("notes", "# Title", markdown=True)
    logger.add_model_graph("model", torch.nn.Linear(1, 1), torch.ones(1))
    logger.add_video("clip", np.ones((2, 1, 4, 4)), format="mp4")
    for step in range(90):  # more than the tag that lists them can hold
        logger.add_table("errors", {"label": ["cat"], "step": [step]}, step)
    logger.close()
    run = held()
    thumbnail, picture = run.names("images")
    assert picture.startswith("images/valid~sample+step+5+timestamp+")
    assert thumbnail == picture.replace(".png", "+compressed.webp")
    assert Image.open(io.BytesIO(run.read(thumbnail))).size == (128, 256)
    assert run.tags["mlflow.loggedImages"] == "True"
    assert [run.read(name) for name in run.names("media/caption")] == [b"a cat"]
    assert run.names("media/text")[0].endswith(".md")
    assert b"Linear" in run.read(*run.names("media/graph"))
    (video,) = run.names("media/video")
    assert (video[-4:], run.read(video)) == (".mp4", sglog.read_run(RUN).media("clip").read())
    tables = run.names("media/table")
    assert len(tables) == 90
    frame = client.load_table(run.info.experiment_id, tables[-1], [run.id])
    assert frame.to_dict("list") == {"label": ["cat"], "step": [89]}


@pytest.mark.parametrize("off", ["checkpoints", "tensorboard", "logs"])
def test_the_remote_flags(off, held):
    with sglog.MLflowLogger(**{f"save_{off}_remote": False}) as logger:
        logger.add_scalars({"loss": 1})
        logger.add_checkpoint("best", {})
    run = held()
    starts = {"checkpoints": "best.pth", "tensorboard": "events.", "logs": "records."}
    sent = {key for key, start in starts.items() if any(n.startswith(start) for n in run.names())}
    assert sent == starts.keys() - {off}
    assert all(run.read(name) == (RUN / name).read_bytes() for name in run.names())
    assert run.points("loss") == [(0, 1)]


@pytest.mark.parametrize("place", ["server", "folder", "bucket"])
def test_files_come_back(place, client, held, request):
    project = f"files-{place}"
    if place != "server":
        url = request.getfixturevalue("bucket").url if place == "bucket" else os.path.abspath("a")
        client.create_experiment(project, url)
    files = {"images/a#1?.txt": b"a", "images/empty": b"", "images/deep/100%2F.bin": b"c"}
    for name, data in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(data)
    with sglog.MLflowLogger(project, strict=True) as logger:
        logger.add_checkpoint("a/b", {"weights": torch.arange(3)})
        logger.add_file("images")
    assert held().names("images") == []  # that folder is the UI's
    shutil.rmtree(RUN / "images")
    (RUN / "a%2Fb.pth").unlink()
    with sglog.MLflowLogger(project, resumed=True, strict=True) as logger:
        assert torch.load(logger.download_remote_ckpt("a/b"))["weights"].tolist() == [0, 1, 2]
        logger.download_remote_ckpt("images")
        with pytest.raises(FileNotFoundError):
            logger.download_remote_ckpt("never_saved")
    assert {name: (RUN / name).read_bytes() for name in files} == files


def test_the_users_own_run_is_left_alone(held):
    with mlflow.start_run() as own:
        with sglog.MLflowLogger() as logger:
            logger.add_scalar("loss", 1)
            assert mlflow.active_run().info.run_id == own.info.run_id != logger.mlflow_id
        assert mlflow.get_run(own.info.run_id).info.status == "RUNNING"
    assert mlflow.get_run(own.info.run_id).data.metrics == {}


def test_new_kinds_arrive_as_their_fallbacks(held, monkeypatch):
    new_kinds.leave_run(monkeypatch)
    sglog.MLflowLogger(resumed=True, strict=True).close()

    run = held()
    (picture,) = (name for name in run.names("images") if name.endswith(".png"))
    (table,), (text,) = run.names("media/table"), run.names("media/text")
    assert (run.read(picture), run.read(text).decode()) == (new_kinds.PNG, new_kinds.WORDS)
    assert json.loads(run.read(table)) == {"columns": ["a"], "data": [[1]]}
    assert run.read(new_kinds.BLOB_NAME) == new_kinds.BLOB


def test_media_cells_come_with_their_files(client, held):
    picture = sglog.Image(np.zeros((4, 4)), boxes=sglog.Boxes([0, 0, 3, 3]))
    with sglog.MLflowLogger(strict=True) as logger:
        logger.add_table("t", [{"seen": picture, "heard": {"array": [0.5], "sampling_rate": 80}}])
    run, (kept,) = held(), sglog.read_run(RUN).media("t").value["rows"]
    (table,) = [name for name in run.names("media/table") if name.endswith(".json")]
    ((seen, heard),) = client.load_table(run.info.experiment_id, table, [run.id]).values
    assert seen["type"] == "image" and run.read(seen["compressed_filepath"]).startswith(b"RIFF")
    files = [(RUN / cell["file"]).read_bytes() for cell in kept]
    assert [run.read(seen["filepath"]), run.read(heard)] == files


def test_the_summary_and_the_latest_alert_are_in_the_table_of_runs(logger, held, client):
    logger.add_scalar("loss", 3, 7)
    logger.add_summary({"loss": 1, "note": "a", "flags": [True], "gone": "b", "accuracy": 0.9})
    logger.add_summary({f"class/{number}": number for number in range(1200)})
    logger.alert("First")
    logger.alert("Second", "text", "error")
    logger.close()
    with sglog.MLflowLogger(resumed=True, strict=True) as resumed:
        resumed.add_summary({"gone": None, "note": 2, "accuracy": 0.75})
        resumed.add_summary({"accuracy": 0.5})
    data = client.get_run(held().info.run_id).data
    tags = {key: text for key, text in data.tags.items() if key.startswith("sglog.summary.")}
    assert tags == {"sglog.summary.flags": "[true]"} and data.tags["sglog.alert"] == "ERROR: Second"
    wanted = {"loss": 3, names.key("loss (summary)"): 1, "note": 2, "accuracy": 0.5}
    assert wanted.items() <= data.metrics.items() and len(data.metrics) == 1204
