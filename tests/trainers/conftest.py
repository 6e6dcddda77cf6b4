import os

import pytest
from readers import event_points, points, wandb_axis, wandb_points

import sglog

# Read when huggingface_hub is imported, which is before any fixture runs.
os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")


@pytest.fixture
def wandb_logger(wandb_server):
    with sglog.WandbLogger() as logger:
        yield logger


@pytest.fixture
def curve(wandb_server):
    """A closed run's points, once the records, TensorBoard and W&B are seen to agree on them."""

    def read(tag, axis="global_step", folder="runs/experiment"):
        recorded = points(tag, folder)
        (run,) = wandb_server.runs
        assert wandb_points(run, tag, axis) == recorded
        assert wandb_axis(run, tag) == axis
        shown = dict(event_points(tag, folder))
        assert shown == pytest.approx(dict(recorded), rel=1e-6)
        return recorded

    return read
