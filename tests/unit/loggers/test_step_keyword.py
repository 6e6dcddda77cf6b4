"""`log(data, step=...)`, as code that is written for a W&B run calls it."""

import inspect

import pytest
from readers import points

import sglog


def test_step_is_another_name_for_global_step(logger):
    logger.log({"x": 1.0}, step=3)
    logger.log(data={"x": 2}, step=5, commit=False)
    logger.log({"y": 3.0})
    logger.log({"z": 4.0}, step=sglog.EpochNumber(0))
    with pytest.raises(TypeError, match="both global_step and step"):
        logger.log({"x": 9.0}, 0, step=0)
    logger.flush()
    assert (points("x"), points("y"), points("z")) == ([(3, 1), (5, 2)], [(5, 3)], [(0, 4)])


def test_commit_none_is_wandbs_default(logger):
    logger.log({"x": 0.0}, step=None, commit=None)
    logger.log({"x": 1.0}, step=None, commit=None)
    logger.log({"x": 2.0}, step=7, commit=None)
    logger.log({"y": 3.0})
    logger.flush()
    assert (points("x"), points("y")) == ([(0, 0), (1, 1), (7, 2)], [(7, 3)])


class Released(sglog.TensorBoardLogger):
    @sglog.multi_process_safe
    def log(self, data, global_step=None, *, commit=True):
        self.seen = global_step
        super().log(data, global_step, commit=commit)


class Renamed(sglog.TensorBoardLogger):
    def log(self, values, iteration=None):
        self.seen = iteration
        super().log(values, step=iteration)


class Keywords(sglog.TensorBoardLogger):
    def log(self, *args, **kwargs):
        self.seen = kwargs.get("global_step")
        super().log(*args, **kwargs)


class OwnStep(sglog.TensorBoardLogger):
    def log(self, data, step=None):
        self.seen = step
        super().log(data, step)


class Mixin:
    def log(self, data, global_step=None, **kwargs):
        self.seen = global_step
        super().log(data, global_step, **kwargs)


class Mixed(Mixin, sglog.TensorBoardLogger):
    def add_scalar(self, tag, scalar_value, global_step=None):
        super().add_scalar(tag, scalar_value, global_step)


class Further(Mixed):
    pass


@pytest.mark.parametrize("cls", [Released, Renamed, Keywords, OwnStep, Mixed, Further])
def test_an_override_of_log_gets_step_as_its_global_step(cls):
    with cls() as logger:
        logger.log({"x": 1.0}, step=4)
        assert logger.seen == 4
        logger.log({"x": 2.0}, 6)
        with pytest.raises(TypeError, match="step"):
            logger.log({"x": 3.0}, 8, step=8)
    assert points("x") == [(4, 1), (6, 2)]
    assert "step" in inspect.signature(cls.log).parameters


def test_a_mixins_log_does_not_hide_the_overrides_above_it():
    assert Further._overridden_methods["log"] == {"add_scalar"}
