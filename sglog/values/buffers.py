"""Copying arrays into a pool of reused buffers.

Most of the time of a copy into new memory goes to page faults, which reuse avoids.
"""

from __future__ import annotations

import collections
import contextlib
import mmap
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

_POOLED_SIZES = range(2**18, 2**24 + 1)  # in bytes; the allocator does well enough with the others
_free_buffers: collections.deque[mmap.mmap | bytearray] = collections.deque(maxlen=4)


def copy(array: NDArray[Any]) -> NDArray[Any]:
    """Return a copy of `array` in the same memory order.

    A copy of medium size uses a pooled buffer, which goes back to the pool when the copy is freed.
    """
    if array.nbytes not in _POOLED_SIZES or array.dtype.kind not in "biuf":
        return array.copy(order="K")
    by_stride = sorted(range(array.ndim), key=lambda axis: -array.strides[axis])
    source = array.transpose(by_stride)
    if not source.flags.c_contiguous:
        return array.copy(order="K")
    buffer = _take_buffer(array.nbytes)
    # numpy would let go of the GIL, and getting it back from a busy thread takes 5 ms.
    memoryview(buffer)[:] = source.reshape(-1).view(np.uint8).data
    flat = np.frombuffer(buffer, array.dtype)
    weakref.finalize(
        flat, _free_buffers.append, buffer
    ).atexit = False  # every view keeps `flat` alive
    return flat.reshape(source.shape).transpose([by_stride.index(n) for n in range(array.ndim)])


def _take_buffer(size: int) -> mmap.mmap | bytearray:
    with contextlib.suppress(IndexError):  # another thread took the last one
        for _ in range(len(_free_buffers)):
            if len(buffer := _free_buffers.popleft()) == size:
                return buffer
            _free_buffers.append(buffer)
    if populate := getattr(mmap, "MAP_POPULATE", 0):  # Linux can map all the pages in one go
        with contextlib.suppress(OSError):
            return mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | populate)
    return bytearray(size)
