"""The published format, and what happens to earlier runs."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from paths import FIXTURES
from processes import on_terminal, posix_only
from readers import RUN, event_points, events, manifest, points, records, wandb_points

import sglog
from sglog.format import IndexSummary


def launch(value, **options):
    with sglog.TensorBoardLogger(**options) as logger:
        logger.add_scalar("x", value)
        logger.add_image("image", np.full((2, 2), value))


def test_a_moved_folder_resumes_and_reads_with_pandas():
    launch(1)
    shutil.move(RUN, "moved")
    launch(2, checkpoints_dir_path="moved", resumed=True)
    table = pd.concat(pd.read_json(path, lines=True) for path in sorted(Path("moved").glob("rec*")))
    assert table[table.tag == "x"][["step", "value"]].values.tolist() == [[0, 1], [1, 2]]
    assert [Path("moved", path).is_file() for path in table.path.dropna()] == [True, True]


def test_an_earlier_run_is_set_aside_and_its_checkpoints_stay_readable(warnings):
    with sglog.TensorBoardLogger() as logger:
        logger.add_scalar("x", 1)
        logger.add_checkpoint("c", "earlier")
    (RUN / "notes.txt").write_text("the user's")
    with sglog.TensorBoardLogger() as logger:
        logger.add_scalar("x", 2)
        assert torch.load(RUN / "c.pth") == "earlier"
        logger.add_checkpoint("c", "new")
    (earlier,) = (RUN / "previous").iterdir()
    assert points("x", earlier) == event_points("x", earlier) == [(0, 1)]
    assert points("x") == event_points("x") == [(0, 2)]
    assert (torch.load(earlier / "c.pth"), torch.load(RUN / "c.pth")) == ("earlier", "new")
    assert (RUN / "notes.txt").exists()
    assert [str(earlier) in warning for warning in warnings()] == [True]


def test_a_resume_never_goes_on_from_an_earlier_runs_checkpoint():
    with sglog.TensorBoardLogger() as logger:
        logger.add_checkpoint("ckpt_latest", "earlier")
    launch(1)
    with sglog.TensorBoardLogger(resumed=True) as logger, pytest.raises(FileNotFoundError):
        logger.download_remote_ckpt()


@posix_only
@pytest.mark.parametrize(("answer", "left"), [("y", 0), ("", 1)])
def test_the_prompt_to_delete_event_files(answer, left):
    launch(1)
    shown = on_terminal("sglog.TensorBoardLogger(tb_files_user_prompt=True)", f"{answer}\n")
    assert "Delete the earlier run's 1 event file(s)" in shown
    (earlier,) = (RUN / "previous").iterdir()
    assert (len(list(earlier.glob("events*"))), points("x", earlier)) == (left, [(0, 1)])


def test_without_a_terminal_there_is_no_prompt():
    launch(1)
    launch(2, tb_files_user_prompt=True)
    assert len(list(RUN.glob("previous/*/events*"))) == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [("{", "damaged"), ('{"format_version": 99, "id": "a", "launches": []}', "Upgrade sglog")],
)
def test_a_manifest_that_cannot_be_resumed(content, message):
    launch(1)
    (RUN / "run.json").write_text(content)
    with pytest.raises(sglog.LoggerError, match=message):
        launch(2, resumed=True)
    launch(3)
    assert next(RUN.glob("previous/*/run.json")).read_text() == content


def test_logs_roll_over_into_new_files():
    for _ in range(2):
        with sglog.TensorBoardLogger(resumed=True) as logger:
            for _ in range(12):
                logger.add_text("long", "x" * 3 * 2**20)
                logger.flush()
    assert [record["step"] for record in records()] == list(range(24))
    assert [event.step for event in events().Tensors("long")] == list(range(24))
    assert len(list(RUN.glob("records*"))) > 2 < len(list(RUN.glob("events*")))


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


def test_the_users_own_config_json_and_media_are_kept(warnings):
    (RUN / "media").mkdir(parents=True)
    (RUN / "media/cat.jpg").touch()
    launch(1)
    launch(2)
    (RUN / "config.json").write_text('{"model_type": "bert"}')
    launch(3, resumed=True, training_params={"lr": 1})
    assert (RUN / "media/cat.jpg").exists()
    (kept,) = RUN.glob("files/*/config.json")
    assert "bert" in kept.read_text()
    assert str(kept.parent) in warnings()[-1]


def test_the_index_is_trusted_with_every_kind_of_file(logger):
    Path("plots").mkdir()
    Path("plots/a.txt").write_text("a")
    logger.add_file("plots")
    logger.add_file("plots/a.txt")
    logger.add_checkpoint(None, {})
    logger.add_config("c", {"lr": None})
    logger.add_scalar("x", float("nan"))
    logger.close()
    index = IndexSummary.read(RUN)
    assert (list(index.folders), list(index.checkpoints)) == (["plots"], ["ckpt_0.pth"])
