"""A backend that has a bug or is stuck does not stop training."""

import threading
import tracemalloc

import pytest
from outages import train
from processes import wait_for

import sglog


class Flaky(sglog.Backend):
    def __init__(self, failures=0):
        self.failures, self.steps = failures, []
        self.unstuck = threading.Event()
        self.unstuck.set()

    def write(self, record):
        self.unstuck.wait()
        if record.step == 7 and self.failures:
            self.failures -= 1
            raise KeyError("a bug")
        self.steps.append(record.step)


def test_a_backends_bug_warns_once_and_is_retried(warnings):
    backend = Flaky(failures=3)
    with sglog.TensorBoardLogger(backends=[backend]) as logger:
        train(logger)
        wait_for(warnings)
    assert backend.steps == list(range(50))
    assert ["KeyError" in warning for warning in warnings()] == [True]


def test_strict_raises_instead():
    logger = sglog.TensorBoardLogger(backends=[Flaky(failures=1)], strict=True)
    with logger, pytest.raises(sglog.LoggerError, match="a bug"):
        train(logger)
        wait_for(logger.flush)


def test_a_stuck_backend_costs_no_memory():
    backend = Flaky()
    backend.unstuck.clear()
    with sglog.TensorBoardLogger(backends=[backend]) as logger:
        tracemalloc.start()
        for step in range(500):
            logger.add_text("x", f"{step:100000}")
        logger.flush()
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        backend.unstuck.set()
    assert held < 500 * 100_000 / 20
    assert backend.steps == list(range(500))
