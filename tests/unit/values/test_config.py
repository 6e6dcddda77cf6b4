"""The containers that a config can come in."""

import argparse
import dataclasses

import numpy as np
import pydantic
import pytest
import torch
from omegaconf import OmegaConf
from readers import RUN, last_value


@dataclasses.dataclass
class Data:
    lr: float
    name: str


class Model(pydantic.BaseModel):
    lr: float
    name: str


@pytest.mark.parametrize(
    "config",
    [
        Data(0.5, "lr-0.5"),
        Model(lr=0.5, name="lr-0.5"),
        argparse.Namespace(lr=np.float32(0.5), name="lr-0.5"),
        OmegaConf.create({"lr": 0.5, "name": "lr-${lr}"}),
    ],
    ids=lambda config: type(config).__name__,
)
def test_config_containers(logger, config):
    logger.add_config("c", {"inner": config, "other": torch.nn.ReLU(), "logger": logger})
    expected = {"inner": {"lr": 0.5, "name": "lr-0.5"}, "other": "ReLU()", "logger": repr(logger)}
    assert last_value(logger) == expected
    assert '"name": "lr-0.5"' in (RUN / "experiment_logs.txt").read_text()
