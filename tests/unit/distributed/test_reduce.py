"""`reduce_metrics` in one process."""

import pytest
import torch

import sglog


def test_reduce_metrics_without_a_process_group():
    metrics = {"a": torch.tensor(2.0), "in": {0: 3}}
    assert sglog.reduce_metrics(metrics, "sum", weight=7) == {"a": 2, "in": {0: 3}}
    for arguments, message in [({"op": "avg"}, "Unknown op"), ({"weight": -1}, "from 0 up")]:
        with pytest.raises(ValueError, match=message):
            sglog.reduce_metrics(metrics, **arguments)
    with pytest.raises(TypeError, match="'a': expected a number"):
        sglog.reduce_metrics({"a": "1"})
