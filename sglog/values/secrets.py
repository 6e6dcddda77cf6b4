"""Keeping credentials out of what is recorded."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

MASK = "***"

# Whole words only, and "token" only beside a word that makes it a credential:
# `eos_token`, `tokenizer` and `max_tokens` are settings.
_SECRET = re.compile(
    r"(?:^|_)(?:pass(?:word|wd|phrase)s?|secrets?|credentials?|authorization"
    r"|(?:api|access|private|secret|wandb)_?keys?"
    r"|(?:access|api|auth|bearer|github|hf|hub|huggingface|refresh|session|slack|wandb)_?tokens?)(?:_|\d|$)"
    r"|^token$"
)
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|[^A-Za-z0-9]+")
_ASSIGNED = re.compile(r"""(?<![\w.-])([\w.-]{1,100})(?:['"]?\s*=\s*|['"]\s*:\s*)""")
_VALUE = re.compile(r"""'[^']*'|"[^"]*"|[^\s,&)}]+""")
_AFTER_FLAG = re.compile(r"(?<!\S)(--[\w.-]{1,100}) +(?!--)\S+")
_BEARER = re.compile(r"(Authorization: *(?:Bearer|Basic) +)\S+", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"(://[^\s/:@]{0,256}:)[^\s/@]{1,256}@")


def names_secret(key: str) -> bool:
    return bool(_SECRET.search(_WORD_BREAK.sub("_", key).lower().strip("_")))


def mask(value: Any) -> Any:
    """A copy of a JSON value without its secrets."""
    if isinstance(value, dict):
        return {
            key: MASK if names_secret(key) and not _says_nothing(item) else mask(item)
            for key, item in value.items()
        }
    if isinstance(value, list):
        words = mask_command([item if isinstance(item, str) else "" for item in value])
        pairs = zip(value, words, strict=True)
        return [word if isinstance(item, str) or word else mask(item) for item, word in pairs]
    return _mask_text(value) if isinstance(value, str) else value


def _says_nothing(value: object) -> bool:
    return value is None or isinstance(value, bool)


def _mask_text(text: str) -> str:
    """Secrets inside a repr or a URL: `Client(api_key='k')`, `db://user:password@host`."""
    pieces, done = [], 0
    for assigned in _ASSIGNED.finditer(text):
        is_secret = assigned.start() >= done and names_secret(assigned[1])
        if is_secret and (value := _VALUE.match(text, assigned.end())):
            pieces += [text[done : value.start()], MASK]
            done = value.end()
    text = _AFTER_FLAG.sub(_mask_after_flag, "".join(pieces) + text[done:])
    return _URL_PASSWORD.sub(rf"\1{MASK}@", _BEARER.sub(rf"\1{MASK}", text))


def _mask_after_flag(match: re.Match[str]) -> str:
    return f"{match[1]} {MASK}" if names_secret(match[1]) else match[0]


def mask_command(arguments: Sequence[str]) -> list[str]:
    """Handles `--api-key K`, `--api-key=K` and Hydra's `wandb.api_key=K`."""
    masked, value_follows = [], False
    for argument in arguments:
        name, equals, _ = argument.partition("=")
        if value_follows and not argument.startswith("--"):
            masked.append(MASK)
        elif equals and " " not in name and names_secret(name):
            masked.append(f"{name}={MASK}")
        else:
            masked.append(_mask_text(argument))
        value_follows = argument.startswith("-") and not equals and names_secret(name)
    return masked
