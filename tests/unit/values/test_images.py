"""Images."""

import math
import zlib

import numpy as np
import pytest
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
