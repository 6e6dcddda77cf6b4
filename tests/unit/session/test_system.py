"""The system monitor."""

import psutil
import pytest
import torch
from readers import event_points, points

import sglog


def test_system_monitor():
    sglog.TensorBoardLogger(monitor_system=True).close()
    ((_, memory),) = points("system/process_memory_gb")
    assert memory == pytest.approx(psutil.Process().memory_info().rss / 1e9, rel=0.2)
    for name in ("cpu", "memory", "disk"):
        assert 0 <= event_points(f"system/{name}_percent")[0][1] <= 100
    if torch.cuda.is_available():
        assert points("system/gpu.0/memory_gb")
