"""Copying tensors, arrays and nested lists into numpy arrays of real numbers."""

from __future__ import annotations

import contextlib
import datetime
import math
import numbers
from collections.abc import Set
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sglog._util import describe_value
from sglog.values import buffers
from sglog.values.foreign import is_array, is_missing, is_tensor
from sglog.values.plain import is_collection, to_list
from sglog.values.tags import MAX_DEPTH

Array = NDArray[Any]


def snapshot(value: object, limit: int | None = None) -> Array:
    """Copy an array-like value into a numpy array that later changes to it cannot affect.

    The dtype is bool, an integer or a float of 64 bits at most. Raises TypeError if the value is
    not real numbers, and ValueError if it has more than `limit` elements.
    """
    if not is_array(value) and is_collection(value) and not isinstance(value, Set | range):
        value = to_list(value)  # a set has no order, and numpy reads a range faster
    if limit is not None:
        check_size(_apparent_shape(value), limit)  # before a copy that could exhaust memory
    array = _from_tensor(value) if is_tensor(value) else _from_other(value, limit)
    check_size(array.shape, limit)
    return _to_real(array, value)


def finite_part(array: Array) -> tuple[Array, float, float]:
    """Return the finite values, their minimum and their maximum. With none, those two are 0."""
    if array.size == 0:
        return array, 0.0, 0.0
    low, high = float(array.min()), float(array.max())
    if math.isfinite(low) and math.isfinite(high):
        return array, low, high
    return finite_part(array[np.isfinite(array)])


def check_size(shape: tuple[int, ...], limit: int | None) -> None:
    """Raise ValueError if an array of this shape would have more than `limit` elements."""
    if limit is not None and math.prod(shape) > limit:
        raise ValueError(f"expected at most {limit:,} elements, got shape {tuple(shape)}")


def _apparent_shape(value: Any) -> tuple[int, ...]:
    """Return the shape of an array, or of nested lists if all their items are like the first."""
    lengths: list[int] = []
    while isinstance(value, list | tuple | range) and value and len(lengths) < MAX_DEPTH:
        lengths.append(len(value))
        value = value[0]
    shape = getattr(value, "shape", None)
    return (*lengths, *(shape if isinstance(shape, tuple) else ()))


def _from_tensor(tensor: Any) -> Array:
    import torch

    tensor = tensor.detach()
    if tensor.is_meta:
        raise ValueError("expected a tensor with data, got one on the meta device")
    if hasattr(tensor, "placements"):  # a DTensor; gathering it would be a hidden collective
        if not all(placement.is_replicate() for placement in tensor.placements):
            raise TypeError("got a sharded DTensor; pass its full_tensor(), called on every rank")
        tensor = tensor.to_local()
    if tensor.is_nested:
        return _from_other(tensor.unbind())
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    if tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    dtype = tensor.dtype
    if dtype.is_floating_point and dtype not in (torch.float16, torch.float64):
        dtype = torch.float32  # numpy has no bfloat16 or float8; float32 holds them exactly
    array = numpy_view(tensor.to("cpu", dtype))
    # Not torch's copy, whose threads would spin on the core that the writer needs.
    return buffers.copy(array) if tensor.is_cpu and tensor.dtype == dtype else array


def numpy_view(tensor: Any) -> Array:
    """Return a CPU tensor's values as an array to read from, without a copy where possible.

    It avoids `tensor.numpy()`, which would stop the tensor's storage from ever being resized.
    """
    tensor = tensor.resolve_conj().resolve_neg()
    with contextlib.suppress(BufferError, RuntimeError, TypeError, ValueError):
        if type(tensor).__name__ == "Tensor" and tensor.data_ptr():
            return np.from_dlpack(tensor)
    array: Array = tensor.clone().numpy()
    return array


def _from_other(value: Any, limit: int | None = None) -> Array:
    if isinstance(value, np.ma.MaskedArray):
        return np.where(
            np.ma.getmaskarray(value), np.nan, _to_real(value.data, value).astype(float)
        )
    if hasattr(value, "toarray"):  # one of scipy's sparse arrays
        return np.asarray(value.toarray())
    if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
        return _from_other_library(value)
    if isinstance(value, list | tuple) and any(map(_needs_own_conversion, value)):
        share = limit and limit // len(value)  # of the limit, for an item that is unlike the first
        parts = [snapshot(part, share) for part in value]
        if len({part.shape for part in parts}) > 1:
            raise ValueError(f"expected items of one shape, got {[p.shape for p in parts[:8]]}")
        return np.stack(parts)
    return buffers.copy(np.asarray(value))


def _from_other_library(value: Any) -> Array:
    """Copy an array by numpy's protocol, or by DLPack if it has no other or stays on its GPU."""
    with contextlib.suppress(TypeError):
        if hasattr(value, "__array__"):
            return buffers.copy(np.asarray(value))
    from torch.utils.dlpack import from_dlpack

    return _from_tensor(from_dlpack(value))


def _needs_own_conversion(item: object) -> bool:
    """Return whether an item is, or may contain, a tensor, which `np.asarray` could fail on."""
    return is_tensor(item) or isinstance(item, list | tuple)


def _to_real(array: Array, original: object) -> Array:
    """Convert an array to a real dtype, or raise an error that describes `original`."""
    kind = array.dtype.kind
    if kind in "biu" or array.dtype.name in ("float16", "float32", "float64"):
        return array
    if kind == "c" and not array.imag.any():
        return array.real.astype(np.float64)
    if kind == "m":
        return np.asarray(array / np.timedelta64(1, "s"))
    python_numbers = kind == "O" and _are_numbers(array)
    if kind == "O" and not python_numbers and array.ndim:
        array = np.asarray(np.frompyfunc(_as_number, 1, 1)(array))
        python_numbers = _are_numbers(array)
    # ml_dtypes, which JAX uses for bfloat16 and float8, reports the kind "V".
    if python_numbers or kind == "f" or (kind == "V" and "float" in array.dtype.name):
        try:
            with np.errstate(over="ignore"):
                return array.astype(np.float64)
        except OverflowError:
            raise ValueError("expected numbers that fit a float64, got a larger one") from None
    dtype = f" with dtype {original.dtype}" if hasattr(original, "dtype") else ""
    raise TypeError(f"expected real numbers, got {describe_value(original)}{dtype}")


def _are_numbers(objects: Array) -> bool:
    return all(isinstance(item, numbers.Real | Decimal) for item in objects.flat)


def _as_number(item: object) -> object:
    """Return a duration as its seconds, a missing number as NaN, and anything else as it is."""
    if is_missing(item):
        return math.nan
    return item.total_seconds() if isinstance(item, datetime.timedelta) else item
