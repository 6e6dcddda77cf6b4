"""The limits on size, with data that takes seconds to log."""

import google_crc32c
import pytest
from readers import RUN, event_points, events, points, records
from tensorboard.compat.tensorflow_stub import pywrap_tensorflow

import sglog


def test_logs_roll_over_into_new_files(monkeypatch):
    # TensorBoard's own checksum, in pure Python, would take half a minute for this much.
    monkeypatch.setattr(pywrap_tensorflow, "crc32c", google_crc32c.value)
    for _ in range(2):
        with sglog.TensorBoardLogger(resumed=True) as logger:
            for _ in range(12):
                logger.add_text("long", "x" * 3 * 2**20)
                logger.flush()
    assert [record["step"] for record in records()] == list(range(24))
    assert [event.step for event in events().Tensors("long")] == list(range(24))
    assert len(list(RUN.glob("records*"))) > 2 < len(list(RUN.glob("events*")))


def test_ten_thousand_tags(logger):
    for step in range(2):
        logger.add_scalars({f"tag/{n}": n + step / 2 for n in range(10_000)}, step)
    logger.flush()

    assert len(records(kind="scalar")) == 20_000
    assert event_points("tag/9999") == points("tag/9999") == [(0, 9999), (1, 9999.5)]


def doubling(depth):
    """Small in memory, and 2**depth values when written out."""
    return [doubling(depth - 1)] * 2 if depth else 1


def test_a_config_of_too_many_values_is_refused_and_the_logger_carries_on(logger):
    with pytest.raises(ValueError, match="at most 1,000,000 values"):
        logger.add_config("x", {"k": doubling(50)})
    logger.add_scalar("next", 1)
    logger.flush()
    assert [record["tag"] for record in records()] == ["next"]
