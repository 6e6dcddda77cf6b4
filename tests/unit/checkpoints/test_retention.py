"""Which checkpoints `keep_last` and `keep_best` keep."""

import math
import tempfile
from pathlib import Path

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from readers import RUN, saved_checkpoints

import sglog
from sglog.checkpoints import CheckpointInventory, Retention
from sglog.format import Index, Record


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


@settings(max_examples=60)
@given(
    keep=st.sampled_from([(2, None), (1, 1), (None, 2), (2, 2)]),
    # Each save's score, and which of the unsent checkpoints then arrives, if any.
    saves=st.lists(st.tuples(st.integers(0, 9), st.none() | st.integers(0, 3)), max_size=25),
)
@example(keep=(2, None), saves=[(0, None), (0, 1)] * 12)  # the link is half as fast as the saves
def test_a_lagging_store_stays_bounded_and_keeps_its_newest_and_best(keep, saves):
    (keep_last, keep_best), index = keep, Index()
    retention = Retention(keep_last, keep_best, "m")
    stored, ever_stored = {}, {}  # each name's step and score

    def record(kind, name, step, **meta):
        index.apply(Record(kind, name, name, "global_step", step, 0.0, meta=meta))

    with tempfile.TemporaryDirectory(dir=".") as folder:
        local = {}
        for step, (score, arrival) in enumerate(saves):
            Path(folder, name := f"ckpt_{step}.pth").touch()
            local[name] = step, score
            record("checkpoint", name, step, numbered=True, **retention.score({"m": score}))
            for name in retention.surplus(index.checkpoints, lambda name: True):
                Path(folder, name).unlink()
                del local[name]
                record("removal", name, step)
            if arrival is not None and (unsent := [name for name in local if name not in stored]):
                name = unsent[arrival % len(unsent)]
                stored[name] = ever_stored[name] = local[name]

            deleted = CheckpointInventory(Path(folder), index).superseded(stored, True)
            stored = {name: save for name, save in stored.items() if name not in deleted}
            assert local.keys().isdisjoint(deleted)
            assert not deleted or len(stored) >= len(local)
            assert len(stored) <= (keep_last or 0) + (keep_best or 0)
            if local.keys() <= stored.keys():
                assert stored == local
            for count, rank in [(keep_last, lambda s: -s[0]), (keep_best, lambda s: s[1])]:
                now, ever = (sorted(map(rank, held.values())) for held in (stored, ever_stored))
                assert now[: count or 0] == ever[: count or 0]
