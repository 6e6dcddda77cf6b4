"""The rules for each kind of value, and what is said to bad input."""

import argparse
import dataclasses
import gc
import json
import math
import weakref

import numpy as np
import pandas as pd
import pydantic
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from omegaconf import OmegaConf
from readers import RUN, pixels, points, records

import sglog


def last_file(logger):
    logger.flush()
    return (RUN / records()[-1]["path"]).read_bytes()


def last_value(logger):
    logger.flush()
    return records()[-1]["value"]


def cyclic():
    config = {}
    config["self"] = config
    return config


def nested(depth):
    return {"k": nested(depth - 1)} if depth else 1


def doubling(depth):
    """Small in memory, and 2**depth values when written out."""
    return [doubling(depth - 1)] * 2 if depth else 1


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
    ("add_scalars", ({"a/b": 1, "a": {"b": 2}},), ValueError, "two keys"),
    ("add_scalars", (cyclic(),), ValueError, "contains itself"),
    ("add_image", ("x", np.zeros((8, 8, 3))), ValueError, "got 8 from shape .* read as CHW"),
    ("add_image", ("x", np.zeros((1, 3, 8, 8))), ValueError, "axes CHW"),
    ("add_image", ("x", np.zeros((3, 8, 8)), 5), TypeError, "global_step="),
    ("add_image", ("x", np.zeros((3, 0, 8))), ValueError, "one pixel"),
    ("add_image", ("x", "cat.png"), TypeError, "real numbers"),
    ("add_image", ("x", huge(3, 10**5, 10**5)), ValueError, "at most 268,435,456"),
    ("add_images", ("x", [torch.ones(1, 2, 2), torch.ones(1, 3, 3)]), ValueError, "one shape"),
    ("add_video", ("x", np.zeros((3, 8, 8))), ValueError, r"\(T, C, H, W\)"),
    ("add_video", ("x", huge(10**4, 3, 1080, 1920)), ValueError, "at most 1,073,741,824"),
    ("add_audio", ("x", np.zeros((20, 20))), ValueError, "channels"),
    ("add_histogram", ("x", [1], 0), ValueError, "at least 1 bin"),
    ("add_histogram", ("x", [1], "tensorflo"), ValueError, "Did you mean 'tensorflow'"),
    ("add_histogram", ("x", ["a"]), TypeError, "real numbers"),
    ("add_text", ("x", 5), TypeError, "expected a str"),
    ("add_figure", ("x", np.zeros(3)), TypeError, "matplotlib Figure"),
    ("add_table", ("x", [[1, 2], [3]]), ValueError, "2 cells in row 1"),
    ("add_model_graph", ("x", len, 1), TypeError, "torch.nn.Module"),
    ("add_config", ("x", [1]), TypeError, "expected a mapping"),
    ("add_config", ("x", cyclic()), ValueError, "cycle"),
    ("add_config", ("x", nested(100)), ValueError, "at most 64 deep"),
    ("add_config", ("x", {"k": doubling(50)}), ValueError, "at most 1,000,000 values"),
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


def test_values_are_snapshots(logger):
    tensor, array, config = torch.zeros(3, 2, 2), np.zeros(4), {"sizes": [0]}
    logger.add_scalar("scalar", tensor[0, 0, 0])
    logger.add_image("image", tensor)
    logger.add_histogram("histogram", array)
    logger.add_config("config", config)
    logger.add_table("table", [config["sizes"]])
    tensor += 1
    array += 1
    config["sizes"][0] = 1
    logger.flush()
    scalar, image, histogram, logged, table = records()
    assert (scalar["value"], histogram["value"]["max"], logged["value"]) == (0, 0, {"sizes": [0]})
    assert not pixels((RUN / image["path"]).read_bytes()).any()
    assert json.loads((RUN / table["path"]).read_text())["rows"] == [[0]]


def test_no_autograd_graph_is_kept(logger):
    leaf = torch.ones(3, 2, 2, requires_grad=True)
    logger.add_scalar("loss", leaf.sum())
    logger.add_image("image", leaf * 1)
    logger.add_histogram("values", leaf * 1)
    alive = weakref.ref(leaf)
    del leaf
    gc.collect()
    assert alive() is None


def test_pixels_out_of_range_are_rescaled_with_one_warning(logger, warnings):
    for _ in range(2):
        logger.add_image("normalised", np.array([[-2.0, 0, 6]]))
    assert pixels(last_file(logger)).tolist() == [[0, 64, 255]]
    logger.add_image("fixed", np.array([[-2.0, 0, 0.5, math.nan]]), value_range=(-1, 1))
    assert pixels(last_file(logger)).tolist() == [[0, 128, 191, 0]]
    (warning,) = warnings()
    assert "'normalised'" in warning
    assert "value_range" in warning


@pytest.mark.filterwarnings("ignore:The number of bins estimated")
def test_no_real_input_breaks_a_histogram():
    from sglog.values.encoders.histograms import histogram_payload

    @settings(max_examples=400)
    @given(
        arrays.arrays(
            arrays.floating_dtypes() | arrays.integer_dtypes() | arrays.boolean_dtypes(),
            arrays.array_shapes(min_dims=0, min_side=0, max_dims=2, max_side=12),
        ),
        st.sampled_from([1, 64, 10**6, "auto", "fd", "doane", "stone", "scott", "tensorflow"]),
    )
    def check(values, bins):
        binned = histogram_payload(values, bins).encode().value
        json.dumps(binned, allow_nan=False)
        finite = int(np.isfinite(values).sum())
        assert (sum(binned["counts"]), binned["non_finite"]) == (finite, values.size - finite)
        assert 1 <= len(binned["counts"]) == len(binned["edges"]) - 1 <= 512
        assert binned["edges"] == sorted(set(binned["edges"]))

    check()


@dataclasses.dataclass
class Data:
    lr: float
    name: str


class Model(pydantic.BaseModel):
    lr: float
    name: str


@pytest.mark.parametrize(
    "config",
    [
        Data(0.5, "lr-0.5"),
        Model(lr=0.5, name="lr-0.5"),
        argparse.Namespace(lr=np.float32(0.5), name="lr-0.5"),
        OmegaConf.create({"lr": 0.5, "name": "lr-${lr}"}),
    ],
    ids=lambda config: type(config).__name__,
)
def test_config_containers(logger, config):
    logger.add_config("c", {"inner": config, "other": torch.nn.ReLU(), "logger": logger})
    expected = {"inner": {"lr": 0.5, "name": "lr-0.5"}, "other": "ReLU()", "logger": repr(logger)}
    assert last_value(logger) == expected
    assert '"name": "lr-0.5"' in (RUN / "experiment_logs.txt").read_text()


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


def test_tracing_leaves_the_model_and_the_random_state_alone(logger):
    model = torch.nn.Sequential(torch.nn.BatchNorm1d(2), torch.nn.Dropout().eval())
    data, state = torch.rand(4, 2), torch.get_rng_state()
    logger.add_model_graph("model", model, data)
    assert [module.training for module in model.modules()] == [True, True, False]
    assert model[0].num_batches_tracked == 0
    assert torch.equal(torch.get_rng_state(), state)


def test_a_model_that_cannot_be_traced_is_logged_as_text(logger, warnings):
    logger.add_model_graph("model", torch.nn.Linear(2, 2), torch.ones(5))
    assert last_value(logger).startswith("Linear(")
    assert "could not be traced" in warnings()[0]


def test_text_log_has_a_line_for_each_add_scalars(logger):
    logger.add_scalars({"loss": 0.25, "two\nlines": 1}, sglog.EpochNumber(3))
    logger.add_scalar("quiet", 1)
    logger.flush()
    (line,) = (RUN / "experiment_logs.txt").read_text().splitlines()
    assert line.endswith(r"[epoch 3]  loss: 0.25  'two\nlines': 1")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_tensors(logger):
    half = torch.full((1, 2, 2), 0.5, device="cuda", dtype=torch.bfloat16)
    logger.add_scalar("x", half.mean())
    logger.add_image("image", half)
    assert (pixels(last_file(logger)) == 128).all()
    assert points("x") == [(0, 0.5)]


def test_a_data_frames_labels_are_kept(logger):
    logger.add_table("t", pd.DataFrame({"class": ["a", "a"], "x": [1, 3]}).groupby("class").mean())
    assert json.loads(last_file(logger)) == {"columns": ["class", "x"], "rows": [["a", 2]]}


def test_rescaling_leaves_alpha_alone(logger):
    logger.add_image("x", np.array([[[-2.0, 0, 6, 1]]]), "HWC")
    assert pixels(last_file(logger)).tolist() == [[[0, 64, 255, 255]]]


def test_a_long_still_video(logger):
    logger.add_video("x", torch.zeros(3000, 1, 4, 4))
    assert not pixels(last_file(logger)).any()


def test_a_tag_never_merges_with_a_histograms_count(logger, warnings):
    logger.add_histogram("h", [math.nan, 5], bins=[0, 1])
    logger.add_scalar("h/non_finite", 7)
    logger.flush()
    assert records()[1]["name"] == "h/non_finite (scalar)"
    assert "1 values outside its bins" in warnings()[0]
