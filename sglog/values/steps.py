"""Time units, and `global_step` as an axis and a whole number."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol, SupportsFloat, SupportsIndex

from sglog._util import describe_value
from sglog.values.scalars import to_number
from sglog.values.tags import to_tag

DEFAULT_AXIS = "global_step"
SYSTEM_AXIS = "system_sample"  # of the system monitor's readings
STEP_LIMIT = 2**62  # event files hold an int64, and sglog uses this step as a marker in them


class TimeUnit(Protocol):
    """A step on a named axis."""

    def get_name(self) -> str: ...

    def get_value(self) -> Any: ...


GlobalStep = SupportsIndex | SupportsFloat | TimeUnit | None


@dataclass(frozen=True)
class Step:
    """Step `value` on the axis `name`, as in `Step("tokens", 4096)`."""

    name: str
    value: Any

    def get_name(self) -> str:
        return self.name

    def get_value(self) -> Any:
        return self.value


class EpochNumber(Step):
    """A step on the axis `epoch`."""

    def __init__(self, value: Any) -> None:
        super().__init__("epoch", value)


class GlobalBatchStepNumber(Step):
    """A step on the axis `global_batch_step`."""

    def __init__(self, value: Any) -> None:
        super().__init__("global_batch_step", value)


def is_time_unit(step: object) -> bool:
    return hasattr(step, "get_name") and hasattr(step, "get_value")


def to_step(step: Any) -> tuple[str, int] | tuple[None, None]:
    if type(step) is int and -STEP_LIMIT < step < STEP_LIMIT:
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
    if not -STEP_LIMIT < number < STEP_LIMIT:
        raise ValueError(
            f"expected global_step between -2**62 and 2**62, got {describe_value(step)}"
        )
    return int(number)


def _is_index_only(step: object) -> bool:
    return hasattr(step, "__index__") and not hasattr(step, "__array__") and type(step) is not bool
