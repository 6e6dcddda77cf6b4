"""Which checkpoints `keep_last` and `keep_best` keep."""

import math

import pytest
import torch
from readers import RUN, saved_checkpoints

import sglog


@pytest.mark.parametrize("blocking", [True, False])
@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({}, [0, 1, 2, 3, 4]),
        ({"keep_last": 2}, [3, 4]),
        ({"keep_best": 2, "best_metric": "m"}, [2, 4]),
        ({"keep_last": 1, "keep_best": 1, "best_metric": "m", "best_mode": "max"}, [1, 4]),
        ({"keep_best": 1, "best_metric": "misspelt"}, [0, 1, 2, 3, 4]),
    ],
)
def test_retention_across_a_resume(options, kept, blocking):
    RUN.mkdir(parents=True)
    torch.save({}, RUN / "ckpt_99.pth")  # not this run's
    for scores in ([math.nan, 9, 1], [math.nan, 2]):
        with sglog.TensorBoardLogger(resumed=True, **options) as logger:
            logger.add_checkpoint("ckpt_latest", {})
            for score in scores:
                logger.add_scalar("m", score)
                logger.add_checkpoint(None, {}, blocking=blocking)
                logger.add_scalar("m", -100)  # too late to count
    assert saved_checkpoints() == [*(f"ckpt_{step}" for step in kept), "ckpt_99", "ckpt_latest"]


def test_retention_spares_other_metrics_and_forgets_vanished_files():
    for metric, score in [("old", 1), ("new", 1), ("new", 2)]:
        with sglog.TensorBoardLogger(resumed=True, keep_best=1, best_metric=metric) as logger:
            (RUN / "ckpt_1.pth").unlink(missing_ok=True)
            logger.add_scalar(metric, score)
            logger.add_checkpoint(None, {})
    assert saved_checkpoints() == ["ckpt_0", "ckpt_2"]
