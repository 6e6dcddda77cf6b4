"""Histograms: each quick way of binning gives what numpy gives."""

import math

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from readers import records

from sglog.values import binning
from sglog.values.edges import to_bins
from sglog.values.tensors import measure


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int16, np.int64])
@given(st.floats(-1e4, 1e4), st.floats(0, 1e4), st.integers(1, 100))
@example(-1, 2, 64)
@example(0, 100, 10)
@example(0.1, 0.7, 7)
def test_values_on_and_beside_the_edges_are_binned_as_numpy_bins_them(dtype, low, span, bins):
    low, high = np.array([low, low + span]).astype(dtype)
    even = np.linspace(float(low), float(high), bins + 1)
    near = even.astype(dtype)
    if near.dtype.kind == "f":
        near = np.concatenate([near, np.nextafter(near, low), np.nextafter(near, high)])

    for values in (near, np.tile(near, 600)):  # few and many are counted in different ways
        found = binning.histogram(values, bins)

        assert found["counts"] == np.histogram(values.astype(float), found["edges"])[0].tolist()
        assert sum(found["counts"]) == values.size
        assert low == high or found["edges"] == np.unique(even).tolist()


DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("bins", [64, 7, "tensorflow", [-math.inf, -1, 0, 2], [0.5, 1.0]], ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int32, torch.bool], ids=str)
def test_torch_and_numpy_bin_alike(device, bins, dtype):
    torch.manual_seed(0)
    parts = [(3 * torch.randn(70_000)).to(dtype), torch.empty(0), torch.tensor([2.0, 1.0, 0.0])]
    parts.append(torch.tensor([math.nan, math.inf, -math.inf]))
    expected = binning.histogram(
        torch.cat([part.double() for part in parts]).numpy(), to_bins(bins)
    )

    found = measure.joint_histogram([part.to(device) for part in parts], to_bins(bins))

    for key in ("sum", "sum_squares"):
        assert found.pop(key) == pytest.approx(expected.pop(key), rel=1e-12)
    assert found == expected


def test_a_tag_never_merges_with_a_histograms_count(logger, warnings):
    logger.add_histogram("h", [math.nan, 5], bins=[0, 1])
    logger.add_scalar("h/non_finite", 7)
    logger.flush()
    assert records()[1]["name"] == "h/non_finite (scalar)"
    assert "1 values outside its bins" in warnings()[0]
