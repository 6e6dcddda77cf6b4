"""One number, of whichever library, as a Python number."""

from __future__ import annotations

import math
import numbers
from decimal import Decimal
from typing import Any

from sglog._util import describe_value
from sglog.values.foreign import is_tensor
from sglog.values.payload import PendingScalar


def to_number(value: Any) -> int | float:
    """The value of something with one element. Integers stay exact."""
    if type(value) in (float, int, bool):
        return value  # type: ignore[no-any-return]
    if type(value).__name__ == "Tensor" and is_tensor(value) and value.is_floating_point():
        try:
            return float(value.item())
        except RuntimeError:
            pass  # many elements, sparse, meta and the like: the rest handles or explains them
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real | Decimal):
        return float(value)
    if not (hasattr(value, "__array__") or isinstance(value, list | tuple | complex)):
        raise TypeError(f"expected a number, got {describe_value(value)}")
    shape = getattr(value, "shape", None)
    if isinstance(shape, tuple) and math.prod(shape) != 1:
        raise _not_one_number_error(value)

    from sglog.values.arrays import snapshot

    array = snapshot(value)
    if array.size != 1:
        raise _not_one_number_error(value)
    return array.item()  # type: ignore[no-any-return]


def _not_one_number_error(value: object) -> ValueError:
    return ValueError(
        f"expected one number, got {describe_value(value)}; reduce it, or use add_histogram"
    )


def to_float(value: Any) -> float:
    if type(value) is float:
        return value
    try:
        return float(to_number(value))
    except OverflowError:
        raise ValueError("expected a number that fits a float64, got a larger one") from None


def to_scalar(value: Any) -> float | PendingScalar:
    """As `to_float`, but without waiting for a GPU."""
    if type(value) is float:
        return value
    if is_tensor(value) and value.is_cuda:
        from sglog.values import cuda

        if cuda.is_plain_scalar(value):
            return cuda.CudaScalar(value)
    return to_float(value)


def to_positive(name: str, value: Any) -> float:
    """An argument such as a rate."""
    try:
        number = to_float(value)
    except (TypeError, ValueError):
        raise TypeError(f"expected {name} to be a number, got {describe_value(value)}") from None
    if not 0 < number < math.inf:
        raise ValueError(f"expected {name} to be above 0, got {value!r}")
    return number
