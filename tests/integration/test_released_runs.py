"""Run folders and their copies in storage, as the first release left them."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest
import torch
from paths import FIXTURES
from processes import sync
from readers import (
    RUN,
    event_points,
    manifest,
    points,
    records,
    wandb_axis,
    wandb_media,
    wandb_points,
)
from released import V1, restore, restore_wandb

import sglog
from sglog.integrations import latest_checkpoint

LOSSES = [(epoch, 1 / (epoch + 3)) for epoch in range(5)]
STORED = Path("store/experiment")


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def resume(logger_class=sglog.TensorBoardLogger):
    return logger_class("vision", storage_location=Path("store").absolute(), resumed=True)


def test_the_fixtures_are_as_they_were_made():
    made = {name: data for name, data in contents(V1).items() if not name.endswith((".py", ".pyc"))}
    digests = {name: hashlib.sha256(data).hexdigest() for name, data in made.items()}
    digest = hashlib.sha256(json.dumps(digests, sort_keys=True).encode()).hexdigest()
    assert digest[:16] == "bf237540d845330e"


@pytest.mark.parametrize("way", ["sync", "resume"])
def test_what_a_run_had_not_sent_arrives_once(wandb_server, way):
    restore("unsent")
    sent = restore_wandb("unsent", wandb_server)
    assert wandb_points(sent, "loss", "epoch") == points("loss", STORED) == LOSSES[:3]
    if way == "sync":
        sync(RUN)
    else:
        resume(sglog.WandbLogger).close()
    assert wandb_server.runs == [sent]
    assert wandb_points(sent, "loss", "epoch") == points("loss", STORED) == LOSSES
    assert wandb_axis(sent, "loss") == "epoch"
    pictures = [(RUN / record["path"]).read_bytes() for record in records(tag="sample")]
    assert wandb_media(sent, "sample") == pictures
    for name in ("ckpt_latest.pth", "notes.txt"):
        assert sent.files[name] == (STORED / name).read_bytes() == (RUN / name).read_bytes()


def test_a_new_machine_goes_on_from_the_stored_copy(wandb_server):
    restore("unsent", "store")
    sent = restore_wandb("unsent", wandb_server)
    with resume(sglog.WandbLogger) as logger:
        assert torch.load(logger.download_remote_ckpt(), weights_only=True)["epoch"] == 2
        logger.add_scalar("loss", 9.0, sglog.EpochNumber(3))
    assert wandb_server.runs == [sent]
    assert wandb_points(sent, "loss", "epoch") == points("loss") == [*LOSSES[:3], (3, 9.0)]


def test_a_killed_run_keeps_its_whole_lines_and_its_workers_values():
    restore("killed")
    (previous,) = RUN.glob("previous/*")
    assert sglog.read_run(previous).scalars("loss").values.tolist() == [7.5]
    assert sglog.read_run(RUN).scalars("loss").steps.tolist() == [0, 1, 2, 3]
    with sglog.TensorBoardLogger("vision", resumed=True) as logger:
        logger.add_scalar("loss", 0.5)
    assert points("loss") == [*LOSSES[:4], (4, 0.5)]
    assert [step for step, _ in event_points("loss")] == [0, 1, 2, 3, 4]
    assert points("worker/early") == points("worker/late") == [(0, 0.5), (1, 1.5)]
    assert len(records(kind="image", tag="worker/sample")) == 1
    assert manifest()["id"] == manifest(V1 / "killed" / RUN)["id"]


@pytest.mark.parametrize("parts", [("runs", "store"), ("store",)], ids=["same", "new"])
@pytest.mark.parametrize(
    ("name", "latest"),
    [("checkpoint_files", "epoch=2.ckpt"), ("checkpoint_folders", "checkpoint-2")],
)
def test_a_trainers_latest_and_best_checkpoints_are_found_on_any_machine(name, latest, parts):
    restore(name, *parts)
    with resume() as logger:
        assert Path(latest_checkpoint(logger)) == RUN.absolute() / "checkpoints" / latest
    saved = contents(V1 / name / RUN / "checkpoints")
    assert contents(RUN / "checkpoints") == contents(STORED / "checkpoints") == saved


@pytest.mark.parametrize("folder", ["sharded", "tokenizer"])
def test_a_stored_folder_comes_back_whole(folder):
    restore("checkpoint_folders", "store")
    saved = contents(V1 / "checkpoint_folders" / RUN / folder)
    assert contents(sglog.read_run(STORED).download(folder, "read")) == saved
    with resume() as logger:
        assert contents(logger.download_remote_ckpt(folder)) == saved


@pytest.mark.parametrize("version", ["v1"])
def test_each_format_version_opens_whole(version, wandb_server):
    shutil.copytree(FIXTURES / version / "every_kind", RUN)
    stored = records()
    with sglog.WandbLogger(resumed=True, keep_last=1) as logger:
        assert torch.load(logger.download_remote_ckpt(), weights_only=True) == {"epoch": 1}
        logger.add_scalar("loss", 0.125)
        logger.add_checkpoint(None, {})
    (sent,) = wandb_server.runs
    curve = [(0, 0.5), (1, 0.25), (2, 0.125)]
    assert points("loss") == event_points("loss") == wandb_points(sent, "loss", "epoch") == curve
    assert records()[: len(stored)] == stored
    drawn = {
        r["tag"] for r in stored if r["kind"] not in ("config", "checkpoint", "file", "removal")
    }
    assert len(drawn) == 9
    assert drawn <= {key for row in sent.history for key in row}
    assert sent.config == json.loads((RUN / "config.json").read_text())["hyper_params"]
    assert sorted(path.stem for path in RUN.glob("*.pth")) == ["ckpt_2", "ckpt_latest"]
    assert manifest()["id"] == manifest(FIXTURES / version / "every_kind")["id"]
