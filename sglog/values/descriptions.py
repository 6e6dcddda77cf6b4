"""Text for objects that JSON cannot hold, such as a function or a device.

The text is the same in every run of a program, so that runs can be compared by it. A plain `repr`
is not, because it often holds a memory address.
"""

from __future__ import annotations

import contextlib
import datetime
import enum
import functools
import inspect
import re
import uuid
from collections.abc import Iterable, Mapping
from typing import Any

from sglog._util.secrets import masking, names_secret
from sglog.values.foreign import is_instance
from sglog.values.scalars import to_float

# As in "<function relu at 0x7f3a9c0d1e40>" and "<Stream cuda_stream=0x55d0c8a3b2f0>".
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]{4,16}\b|(?<![\w'\"])0x[0-9a-fA-F]{9,16}\b")
_MAX_ARGUMENT_LENGTH = 200


def describe_object(value: Any) -> str:
    """Return the text that stands for `value`, such as "torch.nn.functional.relu" or "cpu"."""
    try:
        return _describe(value)
    except Exception:  # half-built objects, which configs often hold
        return qualified_name(type(value))


def _describe(value: Any) -> str:
    if isinstance(value, enum.Enum):
        return value.name or str(value)  # Python 3.10 has no name for a combination of flags
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if is_instance(value, "numpy", "timedelta64"):
        return str(datetime.timedelta(seconds=to_float(value)))
    if _reads_best_as_str(value):
        return str(value)
    if isinstance(value, functools.partial):
        return _call("functools.partial", [value.func, *value.args], value.keywords)
    if inspect.ismodule(value):
        return value.__name__
    if inspect.isclass(value) or inspect.isroutine(value):
        return qualified_name(value)
    if not has_own_repr(value):
        arguments = _constructor_arguments(value)
        name = qualified_name(type(value))
        return _call(name, [], arguments) if arguments else name
    if is_instance(value, "torch.nn", "Module") and repr(value) == f"{type(value).__name__}()":
        return _call(type(value).__name__, [], _changed_arguments(value))  # as for torch's losses
    return _ADDRESS.sub("", repr(value)).replace(str(id(value)), "")


def _reads_best_as_str(value: object) -> bool:
    """These are listed, because `str` of another class may show a secret that its repr hides."""
    return (
        isinstance(value, datetime.timedelta | uuid.UUID)
        or is_instance(value, "torch", "device")
        or is_instance(value, "numpy", "dtype")
        or is_instance(value, "numpy", "datetime64")
    )


def has_own_repr(value: object) -> bool:
    """Return whether the object's repr says more than its class and its address."""
    return inspect.getattr_static(type(value), "__repr__") is not object.__repr__


def qualified_name(value: Any) -> str:
    """Return the dotted name of a class or a function. That of a builtin has no module."""
    module = getattr(value, "__module__", None)  # a method that is written in C has none
    is_native_function = inspect.isbuiltin(value) and module is not None
    name: str = value.__name__ if is_native_function else value.__qualname__
    return name if module in (None, "builtins") else f"{module}.{name}"


def _constructor_arguments(value: object) -> dict[str, Any]:
    """Return the simple attributes that are named after a parameter of the constructor.

    Those are the object's settings. Its other attributes are its state, which changes as it works.
    """
    with contextlib.suppress(TypeError, ValueError):  # no attributes, or a class written in C
        attributes, names = vars(value), inspect.signature(type(value)).parameters
        return {n: attributes[n] for n in names if n in attributes and _is_simple(attributes[n])}
    return {}


def _changed_arguments(module: Any) -> dict[str, Any]:
    """Return a module's settings that differ from the defaults, with those in small buffers."""
    parameters, arguments = inspect.signature(type(module)).parameters, {}
    for name, buffer in module.named_buffers(recurse=False):
        if name in parameters and buffer.numel() <= 64 and not buffer.is_meta:
            arguments[name] = buffer.tolist()
    for name, item in _constructor_arguments(module).items():
        if not _is_simple(default := parameters[name].default) or item != default:
            arguments[name] = item
    return arguments


def _is_simple(value: object) -> bool:
    items = value if isinstance(value, list | tuple) and len(value) <= 16 else [value]
    kinds = bool | int | float | str | enum.Enum
    return all(isinstance(item, kinds) or inspect.isroutine(item) for item in items)


def _call(name: str, positional: Iterable[object], keywords: Mapping[str, object]) -> str:
    """Spell out a call, such as "Adam(lr=0.1)"."""
    words = [_argument(item) for item in positional]
    for key, item in keywords.items():
        is_secret = isinstance(item, str | bytes) and names_secret(key)
        words.append(f"{key}={masking.MASK if is_secret else _argument(item)}")
    return f"{name}({', '.join(words)})"


def _argument(value: object) -> str:
    """Describe an argument of a call. One that is data rather than a setting gets only its type."""
    if isinstance(value, list | tuple | set | frozenset | dict) and len(value) > 64:
        return f"<{type(value).__name__}>"
    if isinstance(value, list | tuple):
        text = f"[{', '.join(map(_argument, value))}]"
    elif isinstance(value, set | frozenset):
        text = f"{{{', '.join(sorted(map(_argument, value)))}}}"
    else:
        text = masking.mask_attributes(describe_object(value), value)
    is_short = len(text) <= _MAX_ARGUMENT_LENGTH
    return text if is_short else f"<{type(value).__name__}>"
