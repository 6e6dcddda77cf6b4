"""Each form of checkpoint answers the same questions, and is found by the same names."""

import pytest
from readers import RUN

import sglog
from sglog.checkpoints import CheckpointInventory, Entry, folders, trainer_checkpoints
from sglog.format import Index

SHARDS = {"__0_0.distcp": "weights", ".metadata": "index"}


def write(name, files):
    for file, text in files.items():
        (RUN / name / file).parent.mkdir(parents=True, exist_ok=True)
        (RUN / name / file).write_text(text)


@pytest.fixture
def closed(logger):
    """A closed logger whose run has a checkpoint of each form."""
    logger.add_checkpoint("best", {})
    write("sharded", SHARDS)
    logger.add_file("sharded")
    write("checkpoint-1", {"model.bin": "12"})
    write("checkpoint-2", {"model.bin": "34"})
    entries = {f"checkpoint-{n}": Entry(n, "saver", True, sizes={"model.bin": 2}) for n in (1, 2)}
    trainer_checkpoints.write(RUN, entries)
    logger.close()
    return logger


def inventory():
    return CheckpointInventory(RUN, Index.load(RUN))


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("best.pth", "best.pth"),
        ("sharded/.metadata", "sharded"),
        (folders.listing_name("sharded"), "sharded"),
        ("checkpoint-2/model.bin", "checkpoint-2"),
    ],
)
def test_a_file_leads_to_its_checkpoint_which_sends_it(closed, file, name):
    checkpoint = inventory().owner_of(file)
    assert (checkpoint.name, checkpoint.is_whole()) == (name, True)
    assert {file, checkpoint.last_file} <= set(checkpoint.files_to_send())
    assert inventory().owner_of("config.json") is None


@pytest.mark.parametrize("file", ["sharded/__0_0.distcp", "checkpoint-2/model.bin"])
def test_a_checkpoint_that_is_being_rewritten_sends_nothing_and_is_not_handed_out(closed, file):
    (RUN / file).write_text("x")
    checkpoint = inventory().owner_of(file)
    assert checkpoint.files_to_send() == []
    with pytest.raises(FileNotFoundError, match="whole folder"):
        closed.download_remote_ckpt(checkpoint.name)


@pytest.mark.parametrize("name", ["best", "best.pth", "sharded/", "checkpoint-2", "run.json", "no"])
def test_a_copy_of_the_logger_finds_what_the_open_one_does(closed, name):
    def find(logger):
        try:
            return logger.download_remote_ckpt(name)
        except FileNotFoundError:
            return None

    by_secondary = find(closed)
    with sglog.TensorBoardLogger(resumed=True) as primary:
        assert find(primary) == by_secondary
    assert (by_secondary is None) == (name in ("run.json", "no"))


def test_a_rotated_checkpoint_is_superseded_only_once_its_successor_is_stored(closed):
    catalogue = trainer_checkpoints.read(RUN)
    catalogue["checkpoint-1"].removed = True
    trainer_checkpoints.write(RUN, catalogue)
    old = [folders.listing_name("checkpoint-1"), "checkpoint-1/model.bin"]
    new = ["checkpoint-2/model.bin", folders.listing_name("checkpoint-2")]
    assert inventory().superseded([*old, new[0]], catalogue_is_stored=True) == []
    assert inventory().superseded([*old, *new], catalogue_is_stored=False) == []
    assert inventory().superseded([*new, *old[::-1]], catalogue_is_stored=True) == old


def test_a_lagging_store_holds_as_many_of_a_trainers_checkpoints_as_the_trainer_keeps():
    names = [f"{n}.ckpt" for n in range(6)]
    write(".", dict.fromkeys(names[4:], "x"))
    entries = {
        name: Entry(n, "saver", True, removed=n < 4, sizes={".": 1}) for n, name in enumerate(names)
    }
    trainer_checkpoints.write(RUN, entries)
    assert inventory().superseded(names[:4], True) == names[:2]
    assert inventory().superseded([names[0], names[5]], True) == []
    assert inventory().superseded([*names[:2], names[5]], True) == names[:1]
    assert inventory().superseded(names, True) == names[:4]
