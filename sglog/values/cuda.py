"""Fetching scalars from a GPU without making the training thread wait for it."""

from __future__ import annotations

import collections
import contextlib
import ctypes
import functools
import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from sglog.values.arrays import Array
from sglog.values.payload import PendingScalar

_SLOTS_PER_ALLOCATION = 256
_RELAXED_CAPTURE = 2  # CU_STREAM_CAPTURE_MODE_RELAXED


class _Slot(NamedTuple):
    """One float64 of pinned memory. Reused, as allocating or freeing it can stall the device."""

    tensor: Tensor
    array: Array
    filled: Any  # a torch.cuda.Event, which completes when the value has arrived


# By device index, because a CUDA event belongs to one device.
_free_slots: dict[int, list[_Slot]] = collections.defaultdict(list)


def is_plain_scalar(tensor: Tensor) -> bool:
    """Return whether a tensor is one ordinary, dense, real number, as `CudaScalar` requires."""
    return (
        type(tensor) in (Tensor, torch.nn.Parameter)
        and tensor.layout == torch.strided
        and not (tensor.is_complex() or tensor.is_quantized or tensor.is_nested)
        and tensor.numel() == 1
    )


class CudaScalar(PendingScalar):
    """A scalar that is being copied asynchronously from a GPU to pinned memory.

    The copy is queued on the current stream, so later work cannot change the value.
    """

    def __init__(self, tensor: Tensor) -> None:
        if torch.cuda.is_current_stream_capturing():
            raise ValueError("a CUDA graph is being captured; log the value after each replay")
        tensor = tensor.detach()
        self._pool = _free_slots[tensor.get_device()]
        self._slot = slot = self._take_slot()
        slot.tensor.copy_(tensor.double().reshape(()), non_blocking=True)
        stream = torch.cuda.current_stream(tensor.device)
        slot.filled.record(stream)
        tensor.record_stream(stream)  # else the stream that allocated it could reuse it too soon
        self._value: float | None = None

    def _take_slot(self) -> _Slot:
        with contextlib.suppress(IndexError):
            return self._pool.pop()
        with torch.inference_mode(False):  # memory made in that mode cannot be reused outside
            block = torch.empty(
                _SLOTS_PER_ALLOCATION, dtype=torch.float64, device="cpu", pin_memory=True
            )
            slots = [_Slot(cell, cell.numpy(), torch.cuda.Event()) for cell in block]  # type: ignore[no-untyped-call]
        self._pool += slots[1:]
        return slots[0]

    def poll(self) -> float | None:
        if self._value is None:
            with _relaxed_capture_mode():
                if not self._slot.filled.query():
                    return None
            self._value = float(self._slot.array)
            self._pool.append(self._slot)
        return self._value


@contextlib.contextmanager
def _relaxed_capture_mode() -> Iterator[None]:
    """Let this thread query CUDA events while another one captures a CUDA graph.

    In the default mode, a query from any thread ruins the capture.
    """
    exchange, mode = _capture_mode_exchange(), ctypes.c_int(_RELAXED_CAPTURE)
    exchange(ctypes.byref(mode))
    try:
        yield
    finally:
        exchange(ctypes.byref(mode))


@functools.cache
def _capture_mode_exchange() -> Callable[[object], object]:
    """Return the driver's function that swaps a thread's capture mode, or else a no-op.

    torch does not expose it. It is loaded with PyDLL, as the call is too short to release the GIL
    for.
    """
    with contextlib.suppress(AttributeError, OSError):
        if torch.version.hip:
            return ctypes.PyDLL("libamdhip64.so").hipThreadExchangeStreamCaptureMode
        driver = ctypes.PyDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
        return driver.cuThreadExchangeStreamCaptureMode
    return lambda mode: None
