"""A checkpoint that is a folder goes up and comes back whole, or not at all."""

import shutil
from pathlib import Path

import pytest
import torch
import torch.distributed.checkpoint as dcp
from readers import RUN

import sglog

pytestmark = pytest.mark.filterwarnings("ignore:(torch.distributed is|Detected an)")


def save_folder(logger, value, add=True):
    dcp.save({"weight": torch.full((9,), value)}, checkpoint_id=RUN / "dist/latest")
    if add:
        logger.add_file("dist/latest")


def load_folder(logger):
    state = {"weight": torch.zeros(9)}
    dcp.load(state, checkpoint_id=logger.download_remote_ckpt("dist/latest"))
    return state["weight"].unique().item()


@pytest.fixture(params=["s3", "wandb"])
def remote(request):
    """A way to open the run, and one to replace or remove a file that it has uploaded."""
    if request.param == "s3":
        bucket = request.getfixturevalue("bucket")

        def change(name, data):
            where = {"Bucket": bucket.name, "Key": f"experiment/{name}"}
            bucket.client.put_object(Body=data, **where) if data else bucket.client.delete_object(
                **where
            )

        return lambda: sglog.TensorBoardLogger(storage_location=bucket.url, resumed=True), change
    server = request.getfixturevalue("wandb_server")

    def change(name, data):
        server.runs[0].files.update({name: data}) if data else server.runs[0].files.pop(name)

    return lambda: sglog.WandbLogger(wandb_id="known", resumed=True), change


@pytest.mark.parametrize("damage", [None, "missing shard", "older shard", "no listing"])
def test_half_an_upload_is_never_taken_for_a_whole(remote, damage):
    open_run, change = remote
    shard = "dist/latest/__0_0.distcp"
    with open_run() as logger:
        save_folder(logger, 1.0, add=False)
        older = (RUN / shard).read_bytes()
        save_folder(logger, 2.0)
    if damage == "no listing":
        change(next(RUN.glob(".sglog/listings/*")).relative_to(RUN).as_posix(), None)
    elif damage:
        change(shard, older if damage == "older shard" else None)
    shutil.rmtree("runs")
    with open_run() as logger:
        if damage is None:
            assert load_folder(logger) == load_folder(logger) == 2
        else:
            with pytest.raises(FileNotFoundError if damage == "no listing" else sglog.LoggerError):
                load_folder(logger)
            assert not (RUN / "dist/latest").exists()


def test_a_folder_that_was_being_rewritten_gives_way_to_the_whole_one(remote):
    open_run, _ = remote
    with open_run() as logger:
        save_folder(logger, 1.0)
        assert load_folder(logger) == 1
    with open_run() as logger:
        save_folder(logger, 2.0, add=False)
        (RUN / "dist/latest/.metadata").unlink()
    with open_run() as logger:
        assert load_folder(logger) == 1
    assert len(list(RUN.glob("previous/*/dist/latest/*.distcp"))) == 1


def test_what_may_and_may_not_change_after_add_file(warnings):
    def open_run():
        return sglog.TensorBoardLogger(storage_location="mount", resumed=True)

    with open_run() as logger:
        save_folder(logger, 1.0, add=False)
        logger.add_file("dist")
        (RUN / "dist/rng.pt").write_text("from a slower rank")
    with open_run() as logger:
        save_folder(logger, 2.0, add=False)
        (RUN / "dist/latest/.metadata").unlink()
        with pytest.raises(ValueError, match="once its save has ended"):
            logger.add_file("dist")
    shutil.rmtree("runs")
    with open_run() as logger:
        state = {"weight": torch.zeros(9)}
        dcp.load(state, checkpoint_id=Path(logger.download_remote_ckpt("dist"), "latest"))
        assert (state["weight"][0], (RUN / "dist/rng.pt").exists(), warnings()) == (1, True, [])
        save_folder(logger, 3.0)
        save_folder(logger, 4.0, add=False)
    assert "lacks dist/latest, changed since it was added" in warnings()[-1]
