"""Changing what a logging method logs, from outside of it: its time, or its encoded value.

An adapter can so go through the public methods, which a subclass may have overridden, although
their signatures have no place for such details.
"""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
from collections.abc import Callable, Iterator

from sglog.values import Call, Deferred, Encoded, Payload

Edit = Callable[[Encoded], Encoded]


@dataclasses.dataclass(frozen=True)
class _Amendment:
    """The arguments of `amending`."""

    logger: object
    tag: object
    time: float | None
    edit: Edit | None


_current: contextvars.ContextVar[_Amendment | None] = contextvars.ContextVar(
    "sglog_amendment", default=None
)


@contextlib.contextmanager
def amending(
    logger: object, tag: object, time: float | None, edit: Edit | None = None
) -> Iterator[None]:
    """Give the logger's calls in this block a `time`, and pass the value of `tag` through `edit`.

    `edit` may run on a media lane. Neither applies to the fast paths for plain numbers.
    """
    token = _current.set(_Amendment(logger, tag, time, edit))
    try:
        yield
    finally:
        _current.reset(token)


def amend(logger: object, call: Call) -> None:
    """Apply the enclosing `amending` block, if any, to a call that is about to be submitted."""
    if (amendment := _current.get()) is None or amendment.logger is not logger:
        return
    if amendment.time is not None:
        call.time = amendment.time
    if edit := amendment.edit:
        tag = str(amendment.tag)
        call.values = [(t, _edited(value, edit) if t == tag else value) for t, value in call.values]


def _edited(payload: Payload, edit: Edit) -> Payload:
    if isinstance(payload, Deferred):
        encode = payload.encode
        return dataclasses.replace(payload, encode=lambda: edit(encode()))
    if isinstance(payload, float):
        return edit(Encoded("scalar", payload))
    return edit(payload) if isinstance(payload, Encoded) else payload
