"""The runs that the tests of several commands share."""

import math

import pytest
from cli_runs import train
from torch.utils.tensorboard import SummaryWriter


@pytest.fixture
def runs():
    train("a", 0.1, [0.9, 0.5])
    train("b", 0.2, [0.6, 0.7, 0.8])
    train("sweep/3", 0.3, [0.1, math.nan])
    with SummaryWriter("runs/old") as writer:
        writer.add_scalar("valid/accuracy", 0.25, 7)
        writer.add_scalars("top", {"1": 1})
