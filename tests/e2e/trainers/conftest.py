import os
import sys

import pytest
import torch
from readers import event_points, points, wandb_axis, wandb_points

import sglog

# Read when huggingface_hub is imported, which is before any fixture runs.
os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")


@pytest.fixture(autouse=True)
def seeded():
    """Which epoch is a model's best depends on its first weights."""
    torch.manual_seed(0)


@pytest.fixture
def two_ranks(monkeypatch):
    """Python's arguments for torchrun. It picks its own port, which nothing can take meanwhile."""
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    return ["-m", "torch.distributed.run", "--nproc-per-node=2", *meeting]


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
