"""The shapes that a table can come in."""

import enum
import json
import types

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
        ([pd.Series({"a": 1, "b": 2}), pd.Series({"b": 4, "a": 3})], None),
        ([pd.Series({"b": 2, "a": 1}), pd.Series({"b": 4, "a": 3})], ["a", "b"]),
        ([pd.Series({"c": 1, "d": 2}), pd.Series({"c": 3, "d": 4})], ["a", "b"]),
        ([{"a": 1, "b": 2}, types.SimpleNamespace(b=4, a=3)], None),
        (dict(zip(enum.Enum("Column", "a b"), [[1, 3], [2, 4]], strict=True)), None),
        (pd.DataFrame({"a": [1, 3], "b": [2, 4]}).set_index("a", drop=False), None),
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


def test_columns_of_two_levels_are_joined(logger):
    frame = pd.DataFrame({"class": ["a", "a"], "loss": [1, 3]})
    logger.add_table("t", frame.groupby("class").agg(["mean", "max"]))
    expected = {"columns": ["class", "loss/mean", "loss/max"], "rows": [["a", 2, 3]]}
    assert json.loads(last_file(logger)) == expected


def test_a_series_in_a_cell_keeps_its_labels(logger):
    logger.add_table("t", [[pd.Series({"cat": 1, "dog": 2}), pd.Series([1, 2])]])
    assert json.loads(last_file(logger))["rows"] == [[{"cat": 1, "dog": 2}, [1, 2]]]


@pytest.mark.parametrize(
    ("rows", "columns", "cells"),
    [
        (pd.Series([0, 1, 1]).value_counts(), ["index", "count"], [[1, 2], [0, 1]]),
        (
            pd.DataFrame({"a": [5], "b": [6]}).groupby(["a", "b"])["a"].count(),
            ["a (index)", "b", "a"],
            [[5, 6, 1]],
        ),
    ],
)
def test_counts_keep_what_was_counted(logger, rows, columns, cells):
    logger.add_table("t", rows)
    assert json.loads(last_file(logger)) == {"columns": columns, "rows": cells}


@pytest.mark.parametrize(
    ("rows", "columns", "message"),
    [
        ([[1, 2]], {"a", "b"}, "a set, which has no order"),
        ([{"cat", 2}], None, "a set, which has no order"),
        ({"p": pd.Series({"a": 1, "b": 2}), "r": pd.Series({"b": 3, "a": 4})}, None, "'p' and 'r'"),
    ],
)
def test_cells_that_could_land_in_the_wrong_place_are_refused(logger, rows, columns, message):
    with pytest.raises((TypeError, ValueError), match=message):
        logger.add_table("t", rows, columns=columns)


def test_a_dict_of_dicts_has_a_row_for_each_key(logger):
    report = {"cat": {"recall": 0.5, "support": 2}, "accuracy": 0.75, "dog": {"recall": 1}}
    logger.add_table("t", report)
    assert json.loads(last_file(logger)) == {
        "columns": ["name", "recall", "support", "value"],
        "rows": [["cat", 0.5, 2, None], ["accuracy", None, None, 0.75], ["dog", 1, None, None]],
    }
    logger.add_table("t", {7: {"name": "cat", "other": 1}}, columns=["name"])
    expected = {"columns": ["name (index)", "name"], "rows": [[7, "cat"]]}
    assert json.loads(last_file(logger)) == expected
