"""The session that holds the run folder."""

from readers import manifest, points

import sglog


def test_a_logger_that_nobody_holds_gives_way():
    sglog.TensorBoardLogger().add_scalar("x", 0)
    with sglog.TensorBoardLogger(resumed=True) as logger:
        logger.add_scalar("x", 1)
    assert points("x") == [(0, 0), (1, 1)]


def test_an_exception_from_before_the_run_does_not_fail_it():
    try:
        raise ImportError
    except ImportError:
        sglog.TensorBoardLogger().close()
    assert manifest()["status"] == "finished"
