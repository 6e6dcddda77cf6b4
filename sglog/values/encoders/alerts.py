"""The alert kind: checking an alert, masking its secrets, and putting it in the Python log."""

from __future__ import annotations

import contextvars
import enum
import logging

from sglog._util import choice, clean_text, describe_value, log
from sglog._util.secrets import mask_text
from sglog.values.payload import Encoded

MAX_TITLE_LENGTH = 256
MAX_TEXT_LENGTH = 2**16
_MAX_INPUT_LENGTH = 2**20
_LOG_LEVELS = {"info": logging.INFO, "warning": logging.WARNING, "error": logging.ERROR}
_is_announcing = contextvars.ContextVar("sglog_is_announcing", default=False)


def alert_payload(title: object, text: object, level: object, check: str | None = None) -> Encoded:
    """Return the payload for an alert. `check` names the built-in check that raises it.

    A title or a text that is too long is shortened: an alert is often raised in an `except` block,
    where a second exception would hide the first.
    """
    if not (heading := " ".join(_masked("title", title).split())):
        raise ValueError("expected a title, got an empty one")
    body = "" if text is None else _masked("text", text)
    if len(heading) > MAX_TITLE_LENGTH:
        body = f"{_masked('title', title)}\n{body}".rstrip()
        heading = heading[: MAX_TITLE_LENGTH - 1] + "…"
    value = {"title": heading, "text": shortened(body, MAX_TEXT_LENGTH), "level": _to_level(level)}
    return Encoded("alert", value, meta={"check": check} if check else {})


def shortened(text: str, length: int) -> str:
    """Return the text, or its start and its end within `length`. A traceback needs both."""
    if len(text) <= length:
        return text
    gap = "\n[...]\n"
    half = (length - len(gap)) // 2
    return text[:half] + gap + text[-half:]


def announce(alert: Encoded) -> None:
    """Put an alert in the Python log, unless a log handler has raised it for an earlier one."""
    if _is_announcing.get():
        return
    title, text, level = (alert.value[key] for key in ("title", "text", "level"))
    token = _is_announcing.set(True)
    try:
        log.log(_LOG_LEVELS[level], "sglog: alert: %s", f"{title}\n{text}".rstrip())
    finally:
        _is_announcing.reset(token)


def _masked(name: str, text: object) -> str:
    if isinstance(text, BaseException):
        text = f"{type(text).__name__}: {text}"
    if not isinstance(text, str):
        raise TypeError(f"expected {name} to be a str, got {describe_value(text)}")
    return mask_text(clean_text(shortened(text, _MAX_INPUT_LENGTH)))


def _to_level(level: object) -> str:
    """Take a level's name, and also `wandb.AlertLevel.WARN` and `logging.WARNING`."""
    if isinstance(level, enum.Enum):
        level = level.value
    if type(level) is int and level in _LOG_LEVELS.values():
        level = logging.getLevelName(level)
    if isinstance(level, str) and level.lower() == "warn":
        level = "warning"
    return choice("level", tuple(_LOG_LEVELS))(level)
