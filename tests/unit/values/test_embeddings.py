"""An embedding is kept exactly, and TensorBoard's projector serves it."""

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from readers import last_data, projector

VECTORS = np.array([[0.1, 1e-30], [-3, 2**40]])
COLUMNS = {"word": ["007", "a\tb\nc"], "id": [1, 2]}


def test_the_vectors_are_a_snapshot_and_come_back_exactly(logger):
    vectors = torch.tensor(VECTORS)
    logger.add_embedding('a "b"\\é', vectors, 7)
    vectors.zero_()
    np.testing.assert_array_equal(last_data(logger, 'a "b"\\é')["vectors"], VECTORS)
    assert projector()['a "b"\\é:00007'].vectors == VECTORS.astype("float32").tolist()


@pytest.mark.parametrize(
    ("metadata", "kept", "served"),
    [
        (torch.tensor([4, 5]), {"label": [4, 5]}, "4\n5\n"),
        ([" ", "a\tb"], {"label": [" ", "a\tb"]}, "(blank)\na b\n"),
        (COLUMNS, COLUMNS, "word\tid\n007\t1\na b c\t2\n"),
        (pd.DataFrame(COLUMNS), COLUMNS, "word\tid\n007\t1\na b c\t2\n"),
        (
            [{"a": 1}, {"b": "x"}],
            {"a": [1, None], "b": [None, "x"]},
            "a\tb\n1\t(blank)\n(blank)\tx\n",
        ),
    ],
)
def test_metadata_keeps_a_line_for_each_vector(logger, metadata, kept, served):
    logger.add_embedding("x", VECTORS, metadata=metadata)
    assert last_data(logger)["metadata"] == kept
    assert projector()["x:00000"].metadata == served


@pytest.mark.parametrize(
    ("images", "side"),
    [(np.ones((2, 3, 2, 4)), 4), ([Image.new("L", (256, 128), 255)] * 2, 128)],
)
def test_the_sprite_is_a_square_of_squares(logger, images, side):
    logger.add_embedding("x", VECTORS, images=images)
    logger.flush()
    expected = np.zeros((2 * side, 2 * side), bool)
    expected[side // 4 : 3 * side // 4] = True
    assert (np.atleast_3d(projector()["x:00000"].sprite)[..., 0] == 255 * expected).all()


def test_nan_is_kept_and_shown_as_zero(logger, warnings):
    logger.add_embedding("x", [[np.nan, 1]])
    assert np.isnan(last_data(logger)["vectors"][0, 0])
    assert projector()["x:00000"].vectors == [[0, 1]]
    assert "not finite" in warnings()[0]


@pytest.mark.parametrize(
    ("vectors", "options", "message"),
    [
        ([1, 2], {}, r"shape \(N, D\)"),
        (np.zeros((100_001, 1)), {}, "at most 100,000 vectors"),
        (VECTORS, {"metadata": ["a"]}, "for each of 2 vectors, got 1"),
        (VECTORS, {"metadata": "ab"}, "to be a list"),
        (VECTORS, {"metadata": [[1, 2], [3, 4]]}, "dict of columns"),
        (VECTORS, {"images": np.zeros((3, 4, 4))}, "an image for each of 2"),
    ],
)
def test_bad_input_names_its_cause(logger, vectors, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        logger.add_embedding("x", vectors, **options)
