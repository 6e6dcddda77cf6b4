"""The `global_step` argument: steps on named axes, and their conversion to an axis and an int."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol, SupportsFloat, SupportsIndex

from sglog._util import describe_value
from sglog.values.scalars import to_number
from sglog.values.tags import to_tag

DEFAULT_AXIS = "global_step"
SYSTEM_AXIS = "system_sample"  # the axis of the system monitor's readings
STEP_LIMIT = 2**62  # event files hold an int64, and sglog uses this step as a marker in them
_LOWER_LIMIT = -STEP_LIMIT


class TimeUnit(Protocol):
    """Any object that gives a step on a named axis, such as a `Step` or one of SuperGradients'."""

    def get_name(self) -> str:
        """Return the name of the axis."""

    def get_value(self) -> Any:
        """Return the step on that axis."""


GlobalStep = SupportsIndex | SupportsFloat | TimeUnit | None
"""What `global_step` accepts: a whole number, a step on a named axis, or None for the next step."""


@dataclass(frozen=True)
class Step:
    """A step on an x-axis that you name. Pass it as `global_step` to any logging method.

    A plain integer is a step on the axis "global_step". Use a `Step` to plot against something
    else, such as tokens or samples. The arguments are checked when the step is logged.

    Args:
        name: The name of the axis.
        value: The position on it: an integer of any type, a whole float, or a tensor or array
            that holds one such number.

    Example:
        ```python
        logger.add_scalar("loss", loss, Step("tokens", 4096))
        ```
    """

    name: str
    value: Any

    def get_name(self) -> str:
        """Return the name of the axis."""
        return self.name

    def get_value(self) -> Any:
        """Return the position on the axis, as it was given."""
        return self.value


class EpochNumber(Step):
    """A step on the axis "epoch". Pass it as `global_step` to plot a value against epochs.

    Args:
        value: The number of the epoch: an integer of any type, or a whole float. A fraction is
            refused when the step is logged.

    Example:
        ```python
        logger.add_scalar("valid/accuracy", accuracy, EpochNumber(3))
        ```
    """

    def __init__(self, value: SupportsIndex | SupportsFloat) -> None:
        super().__init__("epoch", value)


class GlobalBatchStepNumber(Step):
    """A step on the axis "global_batch_step". Pass it as `global_step` to plot against batches.

    Args:
        value: The number of the batch, counted over all epochs: an integer of any type, or a whole
            float. A fraction is refused when the step is logged.

    Example:
        ```python
        step = GlobalBatchStepNumber(epoch * len(loader) + batch_index)
        logger.add_scalar("train/loss", loss, step)
        ```
    """

    def __init__(self, value: SupportsIndex | SupportsFloat) -> None:
        super().__init__("global_batch_step", value)


def is_time_unit(step: object) -> bool:
    """Return whether `step` has the methods of a `TimeUnit`."""
    return hasattr(step, "get_name") and hasattr(step, "get_value")


def to_step(step: Any) -> tuple[str, int] | tuple[None, None]:
    """Convert the user's `global_step` to the name of an axis and an int, or None to two Nones.

    Raises TypeError if it is not a number or a time unit, and ValueError if it is not whole or is
    out of range.
    """
    if type(step) is int and _LOWER_LIMIT < step < STEP_LIMIT:
        return DEFAULT_AXIS, step
    if step is None:
        return None, None
    if is_time_unit(step):
        return to_tag(step.get_name(), "the name of a time unit"), _to_int(step.get_value())
    return DEFAULT_AXIS, _to_int(step)


def _to_int(step: Any) -> int:
    try:
        number = step.__index__() if _is_index_only(step) else to_number(step)
    except (TypeError, ValueError):
        number = None
    if number is None or isinstance(number, bool):
        raise TypeError(
            "expected global_step to be an integer or a time unit such as EpochNumber(3), "
            f"got {describe_value(step)}"
        )
    if isinstance(number, float) and not number.is_integer():
        raise ValueError(
            f"expected global_step to be a whole number, got {number!r}; round it, or count "
            "in a finer unit, such as GlobalBatchStepNumber(n) or Step('samples', n)"
        )
    if not _LOWER_LIMIT < number < STEP_LIMIT:
        raise ValueError(
            f"expected global_step between -2**62 and 2**62, got {describe_value(step)}"
        )
    return int(number)


def _is_index_only(step: object) -> bool:
    """Return whether `step` is an integer type that is neither an array nor a bool."""
    return hasattr(step, "__index__") and not hasattr(step, "__array__") and type(step) is not bool
