"""Passing what `log()` is given through the `add_*` methods that a subclass overrides.

Trainers call `log()`, while users extend a logger by overriding `add_scalar` and its like. Each
value therefore goes to the override for its type, once. What the overrides pass on to `super()`
is gathered into a single call again, so the records are those that a plain logger would write.
"""

from __future__ import annotations

import contextvars
import dataclasses
import functools
import inspect
import traceback
from collections.abc import Callable, Collection
from typing import Any

from sglog._util import with_subject
from sglog.values import Call, GlobalStep, Payload, any_payload, mark_placeholder, method_for

# Each method that `log` can call, with its arguments between the value and `global_step`.
_METHODS: dict[str, dict[str, object]] = {
    "add_scalar": {},
    "add_scalars": {},
    "add_text": {},
    "add_image": {"data_format": "CHW"},
    "add_images": {"data_format": "NCHW"},
    "add_figure": {},
    "add_table": {},
    "add_histogram": {"bins": 64},
    "add_video": {},
    "add_audio": {},
    "add_mesh": {},
}
_INHERITED = "_sglog_inherited"  # marks a `log` that only adds `step=` to that of a mixin


@dataclasses.dataclass
class _Gathering:
    """One `log()` whose values are on their way through the overrides."""

    logger: object
    call: Call
    submit: Callable[[Call], None]
    values: list[tuple[str, Payload]] = dataclasses.field(default_factory=list)

    def submit_values(self, **changes: Any) -> None:
        values, self.values = self.values, []
        self.submit(dataclasses.replace(self.call, values=values, **changes))


_gathering: contextvars.ContextVar[_Gathering | None] = contextvars.ContextVar(
    "sglog_gathering", default=None
)


def find_overrides(cls: type, base: type) -> dict[str, frozenset[str]]:
    """Return, for "log" and for "add", the overrides in `cls` that must see their values.

    A class that overrides `log` has seen the values there. Its own `add_*` methods, and those of
    its bases, are left out, or a mirror to another service would get each value twice.
    """
    found = {}
    for entry in ("log", "add"):
        names: set[str] = set()
        for ancestor in cls.__mro__[: cls.__mro__.index(base)]:
            if entry in vars(ancestor) and not hasattr(vars(ancestor)[entry], _INHERITED):
                break
            names.update(vars(ancestor).keys() & _METHODS.keys())
        if names:
            found[entry] = frozenset(names)
    return found


def either_step(global_step: GlobalStep, step: GlobalStep) -> GlobalStep:
    """Return the `step` that `log` was given, unless it was given a `global_step` too."""
    if global_step is not None:
        raise TypeError("log: got both global_step and step, which mean the same; pass one")
    return step


def add_step_keyword(cls: Any) -> None:
    """Let a subclass's `log` be called with `step=`, if it does not name that parameter itself.

    Code that is written for a W&B run can then be handed any logger. The override gets the step
    as its `global_step`.
    """
    if not inspect.isfunction(override := inspect.getattr_static(cls, "log")):
        return
    parameters = inspect.signature(override).parameters
    if "step" in parameters:
        return
    is_own = "log" in vars(cls)
    # The override may have renamed `global_step`, or may take it among its `**kwargs`.
    named = [name for name, p in parameters.items() if p.kind is p.POSITIONAL_OR_KEYWORD]
    keyword = named[2] if len(named) > 2 and "global_step" not in parameters else "global_step"
    keyword = "global_step" if keyword == "commit" else keyword

    @functools.wraps(override)
    def log(self: Any, *args: Any, step: GlobalStep = None, **kwargs: Any) -> Any:
        if step is not None:
            given = args[1] if len(args) > 1 else kwargs.get(keyword)
            args, kwargs[keyword] = args[:1], either_step(given, step)
        return override(self, *args, **kwargs) if is_own else super(cls, self).log(*args, **kwargs)

    added = inspect.Parameter("step", inspect.Parameter.KEYWORD_ONLY, default=None)
    listed = sorted([*parameters.values(), added], key=lambda parameter: parameter.kind)
    vars(log)["__signature__"] = inspect.signature(override).replace(parameters=listed)
    if not is_own:
        vars(log)[_INHERITED] = True
    cls.log = log


def is_called_by_override(logger: object) -> bool:
    """Whether one of the logger's overrides is calling `log()`, and so has seen the values."""
    if (gathering := _gathering.get()) is not None and gathering.logger is logger:
        return True
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        code = frame.f_code
        is_method = code.co_name in _METHODS and code.co_argcount > 0
        if is_method and frame.f_locals.get(code.co_varnames[0]) is logger:
            return True
    return False


def log_through_overrides(
    logger: object,
    entry: str,
    overridden: Collection[str],
    call: Call,
    global_step: GlobalStep,
    submit: Callable[[Call], None],
) -> None:
    """Give each of the call's raw values to its override, then submit what those logged.

    The scalars go together to `add_scalars` if that is overridden, and else one by one to
    `add_scalar`. A bad value raises, but only after the others are logged.
    """
    raw: Collection[tuple[str, object]] = call.values
    gathering = _Gathering(logger, call, submit)
    scalars: dict[str, object] = {}
    errors: list[Exception] = []

    def call_override(method: str, *arguments: object) -> None:
        try:
            call_method(logger, method, arguments, global_step)
        except (TypeError, ValueError) as error:
            errors.append(error)

    token = _gathering.set(gathering)
    try:
        for tag, value in raw:
            try:
                method = method_for(value)
                if method == "add_scalar" and "add_scalars" in overridden:
                    scalars[tag] = value
                elif method in overridden:
                    call_override(method, tag, value)
                else:
                    gathering.values.append((tag, any_payload(value)))
            except (TypeError, ValueError) as error:
                errors.append(with_subject(f"{entry}({tag[:80]!r})", error))
        if scalars:
            call_override("add_scalars", scalars)
    finally:
        _gathering.reset(token)
        gathering.submit_values()  # also with no values, so that the counter advances
    if errors:
        raise errors[0]


def call_method(
    logger: object, name: str, arguments: tuple[object, ...], global_step: GlobalStep
) -> None:
    """Call an `add_*` method in the way that its signature allows.

    An override may rename `global_step`, or require `bins` as SuperGradients' loggers do.
    """
    method = getattr(logger, name)
    parameters = inspect.signature(method).parameters
    between = _METHODS[name]
    positional = (*arguments, *between.values(), global_step)
    kinds = [parameter.kind for parameter in parameters.values()]
    fits_by_position = inspect.Parameter.VAR_POSITIONAL in kinds or len(positional) <= sum(
        kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds
    )
    if "global_step" not in parameters and fits_by_position:
        method(*positional)
    else:
        required = {
            key: value
            for key, value in between.items()
            if key in parameters and parameters[key].default is inspect.Parameter.empty
        }
        method(*arguments, **required, global_step=global_step)


def gather(logger: object, call: Call) -> bool:
    """Take the values of a call that an override makes at the step of the running `log()`.

    Returns False for any other call, which the logger then submits as usual.
    """
    gathering = _gathering.get()
    if gathering is None or gathering.logger is not logger:
        return False
    if (call.axis, call.step) != (gathering.call.axis, gathering.call.step):
        return False
    gathering.values += [(tag, mark_placeholder(payload)) for tag, payload in call.values]
    return True


def submit_gathered(logger: object) -> None:
    """Submit what is gathered so far, because an override is about to flush or to save."""
    gathering = _gathering.get()
    if gathering is not None and gathering.logger is logger and gathering.values:
        source = gathering.call.source
        gathering.submit_values(source="log_uncommitted" if source == "log" else source)
