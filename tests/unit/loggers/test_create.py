"""Making a logger from a key or a config, as people type them."""

import pytest
from omegaconf import OmegaConf
from readers import points

import sglog


@sglog.register_logger("memory")
class Memory(sglog.Backend):
    latest = None

    def __init__(self, label="none"):
        self.label, self.seen, self.status = label, [], None
        Memory.latest = self

    def write(self, record):
        self.seen.append((record.kind, record.tag, record.step, record.value))

    def close(self, status):
        self.status = status


@sglog.register_logger("doubling")
class Doubling(sglog.TensorBoardLogger):
    def __init__(self, factor=2, **kwargs):
        super().__init__(**kwargs)
        self.factor = factor

    @sglog.multi_process_safe
    def add_scalar(self, tag, scalar_value, global_step=None):
        super().add_scalar(tag, self.factor * scalar_value, global_step)


def test_base_logger_is_abstract():
    with pytest.raises(TypeError, match="create_backends"):
        sglog.BaseLogger()


def test_a_subclass_that_overrides_add_scalar():
    with sglog.create_logger({"logger": "doubling", "doubling": {"factor": 3}}) as logger:
        logger.add_scalar("x", 1)
        logger.add("x", 2)
    assert points("x") == [(0, 3), (1, 6)]


def test_a_registered_backend_gets_its_section_and_the_records():
    config = {"logger": ["tensorboard", "memory"], "memory": {"label": "mine"}}
    with sglog.create_logger(config) as logger:
        logger.add_scalar("x", 1.5, 4)
    backend = Memory.latest
    assert (backend.label, backend.status) == ("mine", "finished")
    assert backend.seen == [("scalar", "x", 4, 1.5)]


def test_a_key_cannot_be_taken_twice():
    with pytest.raises(ValueError, match="taken"):
        sglog.register_logger("wandb")(Memory)


def test_an_unused_section_is_not_resolved():
    config = OmegaConf.create({"wandb": {"entity": "${oc.env:ABSENT}", "group": "???"}})
    with sglog.create_logger(config) as logger:
        assert type(logger) is sglog.TensorBoardLogger
