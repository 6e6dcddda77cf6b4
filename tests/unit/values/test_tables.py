"""The shapes that a table can come in."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from readers import last_file


@pytest.mark.parametrize(
    ("rows", "columns"),
    [
        ([[1, 2], [3, 4]], ["a", "b"]),
        (torch.tensor([[1, 2], [3, 4]]), ["a", "b"]),
        ([{"a": 1, "b": 2}, {"b": 4, "a": 3}], None),
        ({"a": [1, 3], "b": np.array([2, 4])}, None),
        (pd.DataFrame({"a": [1, 3], "c": [0, 0], "b": [2, 4]}), ["a", "b"]),
    ],
)
def test_table_shapes(logger, rows, columns):
    logger.add_table("t", rows, columns=columns)
    assert json.loads(last_file(logger)) == {"columns": ["a", "b"], "rows": [[1, 2], [3, 4]]}


def test_a_data_frames_labels_are_kept(logger):
    logger.add_table("t", pd.DataFrame({"class": ["a", "a"], "x": [1, 3]}).groupby("class").mean())
    assert json.loads(last_file(logger)) == {"columns": ["class", "x"], "rows": [["a", 2]]}
