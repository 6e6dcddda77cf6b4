"""torch's writer takes the step third. Where a logger does not, that slip is never silent."""

import numpy as np
import PIL.Image
import pytest
import torch

import sglog

VALUES, PIXELS, PICTURE = np.arange(9), np.ones((3, 4, 4)), PIL.Image.new("RGB", (4, 4))


@pytest.mark.parametrize("steps", [[1, 2, 3, 4], np.array([100, 100, 200, 200, 900, 1000])])
def test_a_bin_count_that_keeps_rising_warns_once(logger, warnings, steps):
    for step in steps:
        for tag in ("w", "b"):
            logger.add_histogram(tag, VALUES, step)
    (warning,) = warnings()
    assert "add_histogram('w')" in warning and "global_step=" in warning


def test_a_step_and_a_bin_count_in_torchs_order_warn(logger, warnings):
    for epoch in (1, 2, 3):
        logger.add_histogram("w", VALUES, epoch, 30)
    (warning,) = warnings()
    assert "[1, 2, 3]" in warning and "global_step=" in warning


def test_bin_counts_that_are_meant_are_quiet(logger, warnings):
    for step, bins in enumerate([30, 30, 50, 30, 50, "auto", [0, 9]]):
        logger.add_histogram("w", VALUES, bins)
        logger.add_histogram(f"layer {step}", VALUES, 10 + step)
        logger.add_histogram("with a step", VALUES, 10 + step, step)
    assert warnings() == []


@pytest.mark.parametrize("step", [0, 3.0, torch.tensor(3), sglog.EpochNumber(3)], ids=repr)
def test_a_step_that_is_no_bin_count_raises(logger, step):
    with pytest.raises((TypeError, ValueError), match=r"add_histogram\('w'\).*global_step="):
        logger.add_histogram("w", VALUES, step)


@pytest.mark.parametrize("step", [0, 3, sglog.EpochNumber(3)], ids=repr)
@pytest.mark.parametrize(
    ("method", "value"),
    [
        *(("add_image", value) for value in (PIXELS, PIXELS[0], sglog.Image(PIXELS))),
        ("add_images", PIXELS[None]),
        ("add_images", [sglog.Image(PIXELS)]),
        ("add_images", [PIXELS, PIXELS[:, :2]]),
    ],
)
def test_a_step_for_a_data_format_raises(logger, method, value, step):
    with pytest.raises(TypeError, match=rf"{method}\('x'\).*global_step="):
        getattr(logger, method)("x", value, step)


@pytest.mark.parametrize("step", [0, 3, sglog.EpochNumber(3)], ids=repr)
@pytest.mark.parametrize(
    ("method", "value"),
    [
        ("add_image", PICTURE),
        ("add_images", [PICTURE, PICTURE]),
        ("add_images", [PICTURE, PICTURE.resize((2, 2))]),
    ],
)
def test_a_step_for_an_unread_data_format_warns_once(logger, warnings, method, value, step):
    """A PIL image needs no data_format, so these calls have always been taken."""
    getattr(logger, method)("x", value, None)
    assert warnings() == []
    for _ in range(2):
        getattr(logger, method)("x", value, step)
    (warning,) = warnings()
    assert f"{method}('x')" in warning and "global_step=" in warning


@pytest.mark.parametrize("setting", ["all", 100])
def test_a_setting_of_watch_in_the_place_of_the_criterion_warns(logger, warnings, setting):
    logger.watch(torch.nn.Linear(2, 1), setting)
    (warning,) = warnings()
    assert repr(setting) in warning and "log= or log_freq=" in warning
