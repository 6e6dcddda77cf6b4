"""The system monitor: CPU, memory, disk and GPU readings, logged as scalars under system/."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil
import pynvml

from sglog.values import SYSTEM_AXIS, Call, Payload

INTERVAL_SECONDS = 10.0
_GB = 1e9

Readings = dict[str, Callable[[], float]]


class SystemMonitor:
    """Samples the machine on a thread of its own, from its creation until `close`.

    Each sample goes to `submit` as one logging call. The disk that is measured is that of `folder`.
    """

    def __init__(self, folder: Path, submit: Callable[[Call], None]) -> None:
        self._folder, self._submit = folder, submit
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="sglog-system", daemon=True)
        self._thread.start()

    def _run(self) -> None:
        with _gpus() as gpus:
            readings = _host_readings(self._folder)
            for number, gpu in enumerate(gpus):
                readings.update(_gpu_readings(f"gpu.{number}", gpu))
            psutil.cpu_percent()  # a reading is the mean since the one before
            self._stop.wait(0.2)
            self._sample(readings)
            while not self._stop.wait(INTERVAL_SECONDS):
                self._sample(readings)

    def _sample(self, readings: Readings) -> None:
        values: list[tuple[str, Payload]] = []
        for name, reading in readings.items():
            # Not every machine, container or GPU offers every reading.
            with contextlib.suppress(OSError, psutil.Error, pynvml.NVMLError):
                values.append((f"system/{name}", float(reading())))
        self._submit(Call(values, SYSTEM_AXIS, None, time.time()))

    def close(self) -> None:
        """Stop sampling, and wait briefly for the thread to end."""
        self._stop.set()
        self._thread.join(timeout=2)


def _host_readings(folder: Path) -> Readings:
    process = psutil.Process()
    return {
        "cpu_percent": psutil.cpu_percent,
        "memory_percent": lambda: psutil.virtual_memory().percent,
        "process_memory_gb": lambda: process.memory_info().rss / _GB,
        "disk_percent": lambda: psutil.disk_usage(str(folder)).percent,
        "disk_free_gb": lambda: psutil.disk_usage(str(folder)).free / _GB,
    }


def _gpu_readings(name: str, gpu: object) -> Readings:
    sensor = pynvml.NVML_TEMPERATURE_GPU
    return {
        f"{name}/utilization_percent": lambda: pynvml.nvmlDeviceGetUtilizationRates(gpu).gpu,
        f"{name}/memory_gb": lambda: pynvml.nvmlDeviceGetMemoryInfo(gpu).used / _GB,
        f"{name}/temperature_c": lambda: pynvml.nvmlDeviceGetTemperature(gpu, sensor),
        f"{name}/power_w": lambda: pynvml.nvmlDeviceGetPowerUsage(gpu) / 1000,
    }


@contextlib.contextmanager
def _gpus() -> Iterator[list[object]]:
    """Yield an NVML handle for each NVIDIA GPU that this process may read."""
    gpus = []
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(pynvml.NVMLError):  # no NVIDIA driver
            pynvml.nvmlInit()
            stack.callback(pynvml.nvmlShutdown)
            for number in range(pynvml.nvmlDeviceGetCount()):
                with contextlib.suppress(pynvml.NVMLError):  # the GPU is another job's
                    gpus.append(pynvml.nvmlDeviceGetHandleByIndex(number))
        yield gpus
