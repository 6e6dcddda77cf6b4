"""Converting a single number from Python, numpy, torch or another library to a Python number."""

from __future__ import annotations

import datetime
import math
import numbers
from decimal import Decimal
from typing import Any

from sglog._util import describe_value
from sglog.values import foreign
from sglog.values.foreign import is_plain_tensor, is_tensor
from sglog.values.metrics import compute
from sglog.values.payload import PendingScalar
from sglog.values.plain import is_collection, to_list


def to_number(value: Any) -> int | float:
    """Return the one element of a number, array, tensor or list. Integers stay exact.

    A duration gives its seconds, and a metric its result. Waits for the GPU if the value is on one.
    Raises TypeError if it is not a real number, and ValueError if it has more or fewer elements.
    """
    if type(value) in (float, int, bool):
        return value  # type: ignore[no-any-return]
    if is_plain_tensor(value) and value.is_floating_point():
        try:
            return float(value.item())
        except RuntimeError:
            pass  # many elements, sparse, meta and the like: the rest handles or explains them
    if isinstance(value, numbers.Integral):
        if hasattr(value, "__index__"):  # numpy's durations claim to be integers too
            return int(value)
    elif isinstance(value, numbers.Real | Decimal):
        return float(value)
    if not (foreign.is_array(value) or isinstance(value, complex)):
        if not is_collection(value):
            return _from_protocol(value)
        value = to_list(value)
    shape = getattr(value, "shape", None)
    if isinstance(shape, tuple) and math.prod(shape) != 1:
        raise _not_one_number_error(value)

    from sglog.values.arrays import snapshot

    array = snapshot(value)
    if array.size != 1:
        raise _not_one_number_error(value)
    return array.item()  # type: ignore[no-any-return]


def _from_protocol(value: Any) -> int | float:
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if foreign.is_metric(value):
        return to_number(compute(value))
    if hasattr(type(value), "__float__"):
        return float(value)
    if hasattr(type(value), "as_py"):  # one of Arrow's scalars
        return to_number(value.as_py())
    if value is not None and foreign.is_missing(value):
        return math.nan
    raise TypeError(f"expected a number, got {describe_value(value)}")


def _not_one_number_error(value: object) -> ValueError:
    return ValueError(
        f"expected one number, got {describe_value(value)}; reduce it, or use add_histogram"
    )


def to_float(value: object) -> float:
    """Return the one element of a number, array, tensor or list as a float, as `to_number` does."""
    if type(value) is float:
        return value
    try:
        return float(to_number(value))
    except OverflowError:
        raise ValueError("expected a number that fits a float64, got a larger one") from None


def to_scalar(value: Any) -> float | PendingScalar:
    """Return a scalar's payload: a float, or for a CUDA tensor a `PendingScalar`.

    Unlike `to_float`, it does not wait for the GPU.
    """
    if type(value) is float:
        return value
    if is_plain_tensor(value) and value.is_cpu:
        try:
            if type(number := value.item()) is float:
                return number
        except RuntimeError:
            pass  # many elements, or a sparse layout: `to_float` handles or explains them
    elif is_tensor(value) and value.is_cuda:
        from sglog.values import cuda

        if cuda.is_plain_scalar(value):
            return cuda.CudaScalar(value)
    return to_float(value)


def to_positive(name: str, value: object) -> float:
    """Return the argument called `name` as a float. It must be a finite number above 0."""
    try:
        number = to_float(value)
    except (TypeError, ValueError):
        raise TypeError(f"expected {name} to be a number, got {describe_value(value)}") from None
    if not 0 < number < math.inf:
        raise ValueError(f"expected {name} to be above 0, got {value!r}")
    return number
