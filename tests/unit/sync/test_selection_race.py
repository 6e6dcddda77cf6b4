"""A trainer's checkpoint that is added while an upload is choosing its files."""

from pathlib import Path

from readers import RUN

import sglog
from sglog.checkpoints import CheckpointInventory
from sglog.format import Manifest
from sglog.integrations import CheckpointFollower
from sglog.sync.selection import FileSelection


def test_it_is_not_taken_for_an_added_file_and_sent_against_the_users_wish():
    with sglog.TensorBoardLogger(save_checkpoints_remote=False) as logger:
        index = logger._session().index()
        inventory = CheckpointInventory(RUN, index)

        Path("last.ckpt").write_text("weights")
        follower = CheckpointFollower(logger)
        follower.add("last.ckpt", "saver")
        follower.catch_up()
        logger.flush()
        chosen = FileSelection(RUN, Manifest.read(RUN), index).files(inventory)

    assert (RUN / "checkpoints/last.ckpt").exists()
    assert "checkpoints/last.ckpt" not in chosen
