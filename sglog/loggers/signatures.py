"""The keywords that the constructors of loggers and backends take."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from inspect import Parameter
from typing import TypeVar, get_type_hints

from sglog._util import unknown_name_message
from sglog.session import OPTIONS, LoggerOptions

_Init = TypeVar("_Init", bound=Callable[..., None])

_OPTION_PARAMETERS = [
    Parameter(name, Parameter.KEYWORD_ONLY, default=OPTIONS[name].default, annotation=hint)
    for name, hint in get_type_hints(LoggerOptions).items()
]


def lists_options(init: _Init) -> _Init:
    """Put the options in place of `**options` in a signature, for `help()` and for notebooks."""
    signature = inspect.signature(init)
    *named, _ = signature.parameters.values()
    listed = signature.replace(parameters=[*named, *_OPTION_PARAMETERS])
    init.__signature__ = listed  # type: ignore[attr-defined]
    return init


def parameters(cls: type) -> set[str]:
    """Return the keywords that a constructor takes, following `**kwargs` up to its base classes."""
    names: set[str] = set()
    for base in cls.__mro__[:-1]:
        names.update(vars(base).get("_further_parameters", ()))
    for base in cls.__mro__[:-1]:
        if "__init__" in vars(base):
            own = list(inspect.signature(vars(base)["__init__"]).parameters.values())[1:]
            names.update(p.name for p in own if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL))
            if not any(p.kind == p.VAR_KEYWORD for p in own):
                break
    return names


def check_parameters(cls: type, given: Iterable[str], shown_as: str | None = None) -> None:
    """Raise a TypeError that names the nearest valid keyword if `cls` does not take one."""
    valid = parameters(cls)
    for name in given:
        if name not in valid:
            what = f"{shown_as or cls.__name__} parameter"
            raise TypeError(unknown_name_message(what, name, valid))
