"""What each kind of value says to bad input."""

import itertools
import math

import numpy as np
import pytest
import torch
from PIL import Image
from readers import records


def cyclic():
    config = {}
    config["self"] = config
    return config


def nested(depth):
    return {"k": nested(depth - 1)} if depth else 1


def shared_children(depth):
    child = shared_children(depth - 1) if depth else 1.0
    return {"a": child, "b": child}


def huge(*shape):
    return torch.zeros(1).expand(*shape)


BAD_CALLS = [
    ("add_scalar", ("x", "1.5"), TypeError, r"add_scalar\('x'\): expected a number, got str"),
    ("add_scalar", ("x", None), TypeError, "got None"),
    ("add_scalar", ("x", torch.ones(2)), ValueError, r"one number.*shape \(2,\)"),
    ("add_scalar", ("x", 1j), TypeError, "real numbers"),
    ("add_scalar", ("x", 10**400), ValueError, "float64"),
    ("add_scalar", ("x", torch.ones(1, device="meta")), ValueError, "meta"),
    ("add_scalar", ("x", 1, 0.25), ValueError, "whole number, got 0.25; round it"),
    ("add_scalar", ("x", 1, math.nan), ValueError, "whole number"),
    ("add_scalar", ("x", 1, "3"), TypeError, "integer or a time unit"),
    ("add_scalar", ("x", 1, 2**63), ValueError, r"2\*\*62"),
    ("add_scalar", ("", 1), ValueError, "1 to 1024 characters"),
    ("add_scalar", ("x" * 1025, 1), ValueError, "1 to 1024 characters"),
    ("add_scalar", (None, 1), TypeError, "tag to be text"),
    ("add_scalars", ([1, 2],), TypeError, "mapping"),
    ("add_scalars", (cyclic(),), ValueError, "contains itself"),
    ("add_image", ("x", np.zeros((8, 8, 3))), ValueError, "got 8 from shape .* read as CHW"),
    ("add_image", ("x", np.zeros((1, 3, 8, 8))), ValueError, "axes CHW"),
    ("add_image", ("x", np.zeros((3, 8, 8)), 5), TypeError, "global_step="),
    ("add_image", ("x", np.zeros((3, 0, 8))), ValueError, "one pixel"),
    ("add_image", ("x", "cat.png"), TypeError, "real numbers"),
    ("add_image", ("x", huge(3, 10**5, 10**5)), ValueError, "at most 268,435,456"),
    ("add_images", ("x", [torch.ones(1, 2, 2), torch.ones(2, 3, 3)]), ValueError, "channels"),
    ("add_images", ("x", [torch.ones(3, 512, 512)] * 10**5), ValueError, "at most 268,435,456"),
    ("add_images", ("x", [np.ones((3, 512, 512))] * 10**5), ValueError, "at most 268,435,456"),
    ("add_images", ("x", [Image.new("RGB", (512, 512))] * 10**5), ValueError, "at most 268"),
    ("add_images", ("x", [[[[0] * 1000] * 1000] * 3] * 1000), ValueError, "at most 268,435,456"),
    ("add_video", ("x", [Image.new("RGB", (512, 512))] * 10**5), ValueError, "at most 1,073"),
    ("add_video", ("x", [torch.ones(3, 2, 2), huge(3, 10**5, 10**5)]), ValueError, "at most"),
    ("add_video", ("x", np.zeros((3, 8, 8))), ValueError, r"\(T, C, H, W\)"),
    ("add_video", ("x", huge(10**4, 3, 1080, 1920)), ValueError, "at most 1,073,741,824"),
    ("add_audio", ("x", np.zeros((20, 20))), ValueError, "channels"),
    ("add_histogram", ("x", [1], 0), ValueError, "at least 1 bin"),
    ("add_histogram", ("x", [1], "tensorflo"), ValueError, "Did you mean 'tensorflow'"),
    ("add_histogram", ("x", ["a"]), TypeError, "real numbers"),
    ("add_text", ("x", 5), TypeError, "expected a str"),
    ("add_figure", ("x", np.zeros(3)), TypeError, "matplotlib Figure"),
    ("add_table", ("x", [[1, 2], [3]]), ValueError, "2 cells in row 1"),
    ("add_table", ("x", huge(10**9, 2)), ValueError, "at most 200,000 rows"),
    ("add_table", ("x", itertools.repeat([1, 2], 10**9)), ValueError, "at most 200,000 rows"),
    ("add_table", ("x", {"a": range(10**9)}), ValueError, "at most 200,000 rows"),
    ("add_table", ("x", [range(10**9)] * 1000), ValueError, "5,000,000 cells"),
    ("add_table", ("x", [[0] * 10**4] * 10**5), ValueError, "5,000,000 cells"),
    ("add_table", ("x", [dict.fromkeys(range(10**4))] * 10**5), ValueError, "5,000,000 cells"),
    ("add_table", ("x", [{n: 0} for n in range(10**4)]), ValueError, "5,000,000 cells"),
    ("log", (shared_children(40),), ValueError, "at most 1,000,000 entries"),
    ("add_model_graph", ("x", len, 1), TypeError, "torch.nn.Module"),
    ("add_config", ("x", [1]), TypeError, "expected a mapping"),
    ("add_config", ("x", cyclic()), ValueError, "cycle"),
    ("add_config", ("x", nested(100)), ValueError, "at most 64 deep"),
    ("add_checkpoint", ("x", {}, 0.5), ValueError, "whole number"),
    ("add_file", ("absent.txt",), FileNotFoundError, "no file or folder 'absent.txt'"),
    ("add", ("x", object()), TypeError, r"add\('x'\): expected a number, str"),
]


@pytest.mark.parametrize(
    ("method", "arguments", "error", "message"), BAD_CALLS, ids=[call[3] for call in BAD_CALLS]
)
def test_bad_input_is_refused_and_the_logger_carries_on(logger, method, arguments, error, message):
    with pytest.raises(error, match=message):
        getattr(logger, method)(*arguments)
    logger.add_scalar("next", 1)
    logger.flush()
    assert [record["tag"] for record in records()] == ["next"]


def test_one_bad_value_does_not_cost_its_neighbours(logger):
    with pytest.raises(TypeError, match=r"add_scalars\('bad'\)"):
        logger.add_scalars({"before": 1, "bad": "oops", "after": 2}, 0)
    logger.flush()
    assert [record["tag"] for record in records()] == ["before", "after"]
