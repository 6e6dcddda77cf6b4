"""Whether parsed JSON has the shape that sglog wrote. Its files can be damaged, or edited."""

from __future__ import annotations

from typing import Any

NUMBER = (int, float)
NULL = type(None)


class Absent:
    """The shape of a key that is not there."""


def fits(value: Any, shape: Any) -> bool:
    """A shape is a type, a tuple of shapes to choose from, or one of these:

    `[a]`: any number of a. `[a, b]`: those two. `{str: a}`: any keys. `{"key": a}`: that key.
    """
    match shape:
        case tuple():
            return any(fits(value, choice) for choice in shape)
        case [item]:
            return isinstance(value, list) and all(fits(part, item) for part in value)
        case list():
            is_as_long = isinstance(value, list) and len(value) == len(shape)
            return is_as_long and all(map(fits, value, shape))
        case dict() if not isinstance(value, dict):
            return False
        case dict() if str in shape:
            return all(fits(part, shape[str]) for part in value.values())
        case dict():
            return all(fits(value.get(key, Absent()), part) for key, part in shape.items())
    return isinstance(value, shape)
