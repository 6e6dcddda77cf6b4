"""Images."""

import math
import zlib

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from readers import last_file, pixels

from sglog.values import png

sizes = st.integers(1, 40)


@given(arrays.arrays(np.uint8, st.tuples(sizes, sizes, st.sampled_from([1, 3, 4]))), st.booleans())
def test_pillow_reads_the_same_pixels(levels, is_noisy):
    if is_noisy:
        levels = levels + np.random.default_rng(0).integers(0, 9, levels.shape, np.uint8)
    levels = levels[::-1]
    assert np.array_equal(pixels(png.encode(levels)).reshape(levels.shape), levels)


@pytest.mark.parametrize("library", [png.fast_zlib, zlib], ids=["isal", "zlib"])
@pytest.mark.parametrize("method", png._FILTERS)
def test_each_filter_is_exact_across_chunks(method, library, monkeypatch):
    monkeypatch.setattr(png, "fast_zlib", library)
    monkeypatch.setattr(png, "_choose_compression", lambda *_: (method, png._deflate_nearby))
    generator = np.random.default_rng(0)
    for top in (5, 256):  # few levels make many ties between neighbours
        levels = generator.integers(0, top, (200, 200, 3), np.uint8)
        assert np.array_equal(pixels(png.encode(levels)), levels)


def test_pixels_out_of_range_are_rescaled_with_one_warning(logger, warnings):
    for _ in range(2):
        logger.add_image("normalised", np.array([[-2.0, 0, 6]]))
    assert pixels(last_file(logger)).tolist() == [[0, 64, 255]]
    logger.add_image("fixed", np.array([[-2.0, 0, 0.5, math.nan]]), value_range=(-1, 1))
    assert pixels(last_file(logger)).tolist() == [[0, 128, 191, 0]]
    (warning,) = warnings()
    assert "'normalised'" in warning
    assert "value_range" in warning


def test_rescaling_leaves_alpha_alone(logger):
    logger.add_image("x", np.array([[[-2.0, 0, 6, 1]]]), "HWC")
    assert pixels(last_file(logger)).tolist() == [[[0, 64, 255, 255]]]


@pytest.mark.parametrize("top", [1, 4])
@pytest.mark.parametrize("method", ["add_image", "add_images"])
def test_class_ids_as_a_picture_warn_once(logger, warnings, method, top):
    mask = torch.arange(100).reshape(10, 10) % (top + 1)
    for _ in range(2):
        getattr(logger, method)("x", mask if method == "add_image" else mask[None, None])
    logger.flush()
    (warning,) = warnings()
    assert "masks=" in warning and f"value_range=(0, {top})" in warning


def test_black_bright_or_scaled_pictures_do_not_warn(logger, warnings):
    mask = np.eye(10, dtype=np.uint8)
    for image in 0 * mask, 255 * mask, mask > 0, mask / 1:
        logger.add_image("x", image)
    logger.add_image("x", mask, value_range=(0, 1))
    logger.flush()
    assert warnings() == []


@pytest.mark.parametrize(
    ("method", "leading", "fix"),
    [("add_image", (), "HWC"), ("add_images", (2,), "NHWC"), ("add_video", (2,), "THWC")],
)
def test_channels_that_come_last_get_a_hint(logger, warnings, method, leading, fix):
    add = getattr(logger, method)
    with pytest.raises(ValueError, match=f'data_format="{fix}"'):
        add("x", np.zeros((*leading, 32, 48, 3)))
    add("meant", np.zeros((*leading, 4, 8, 3)), data_format=f"{fix[:-3]}CHW")
    for _ in range(2):
        add("doubted", np.zeros((*leading, 4, 8, 3)))
    logger.flush()
    (warning,) = warnings()
    assert "doubted" in warning and f'data_format="{fix}"' in warning
