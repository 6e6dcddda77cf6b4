"""Replaces credentials with `***` in configs, command lines and free text.

The secrets that are found in a config, a command line or the environment are also remembered, in
memory only, so that they are masked where they turn up again without a name.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from urllib.parse import quote

from sglog._util.secrets.names import (
    Suspicion,
    describes_secret,
    is_secret,
    looks_random,
    suspicion,
)
from sglog._util.secrets.spans import Span, find_secrets, flag_suspicion

MASK = "***"

_MAX_REMEMBERED = 512
_MIN_REMEMBERED_LENGTH = 6
_MIN_DISTINCTIVE_LENGTH = 12
# Each secret, oldest first, and whether it is distinctive: no setting would equal it by chance.
# Threads share it without a lock, so they iterate only over copies.
_remembered: dict[str, bool] = {}

_NAME = re.compile(r"[-+~]{0,2}[\w./@-]{1,200}")
_FLAG = re.compile(r"--.*|-[A-Za-z]", re.DOTALL)


def names_secret(key: str) -> bool:
    """Return whether the name alone implies a credential, as `api_key` does and `key` does not."""
    return suspicion(key) >= Suspicion.HIGH


def mask(value: Any) -> Any:
    """Return a copy of a JSON value with its secrets masked, and remember those secrets."""
    masked = _mask_value(value, "", Suspicion.NONE)
    _mask_words(sys.argv)  # to remember its secrets: a config may hold them under other names
    _remember_environment()
    return _mask_copies(masked)


def mask_command(arguments: Sequence[str]) -> list[str]:
    """Return a command line with its secrets masked, and remember those secrets.

    The result has as many arguments as the input. It understands `--api-key K`, `--api-key=K` and
    Hydra's `wandb.api_key=K`.
    """
    masked = _mask_words(arguments)
    _remember_environment()
    return [mask_remembered(argument) for argument in masked]


def mask_text(text: str) -> str:
    """Return free text, such as a URL, a repr or an error message, with its secrets masked."""
    return _replace(text, [*find_secrets(text), *_find_remembered(text, distinctive_only=True)])


def mask_console_line(line: str) -> str:
    """Mask a printed line as `mask_text` does, and also the short secrets that were seen before."""
    return _replace(line, [*find_secrets(line), *_find_remembered(line, distinctive_only=False)])


def mask_remembered(text: str) -> str:
    """Mask the distinctive secrets that were seen before, without searching for new ones."""
    if len(text) < _MIN_DISTINCTIVE_LENGTH or not _remembered:
        return text
    return _replace(text, _find_remembered(text, distinctive_only=True))


def remember(secret: str) -> None:
    """Mask this text from now on wherever it turns up, unless it is too short to be told apart."""
    if len(secret) >= _MIN_DISTINCTIVE_LENGTH:
        _remember(secret)
        _remembered[secret] = True


def mask_tagged(tag: str, text: str) -> str:
    """Return logged text as it is, or the mask in its place if its tag shows it to be a secret."""
    level = suspicion(tag)
    if level is Suspicion.HIGH:  # the tag `token` may as well hold what a model wrote
        level = Suspicion.MEDIUM
    return MASK if names_secret(tag) and is_secret(level, text) else text


def mask_attributes(text: str, source: object) -> str:
    """Mask in `text`, the repr of `source`, the secrets among that object's attributes.

    A repr may show them without their names, so `mask_text` could miss them.
    """
    try:
        attributes = dict(object.__getattribute__(source, "__dict__"))  # past any `__getattr__`
    except AttributeError:
        return text
    for name, value in attributes.items():
        if isinstance(value, str) and is_secret(suspicion(str(name)), value):
            _remember(value)
            text = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", MASK, text)
    return text


def _mask_value(value: Any, name: str, level: Suspicion) -> Any:
    """Mask a JSON value that is stored under `name`, whose suspicion is `level`."""
    if isinstance(value, str):
        if not is_secret(level, value):
            return _mask_and_remember(value)
        # Credentials come with harmless neighbours, such as a project's name.
        if suspicion(name) or looks_random(value):
            _remember(value)
        _mask_and_remember(value)  # for the token in "Bearer <token>"
        return MASK
    if isinstance(value, dict):
        return _mask_mapping(value, name, level)
    if isinstance(value, list):
        return _mask_list(value, name, level)
    if level is Suspicion.PASSWORD and type(value) is int:  # YAML reads 123456 as a number
        _remember(str(value))
        return MASK
    return value


def _mask_mapping(fields: dict[str, Any], parent: str, inherited: Suspicion) -> dict[str, Any]:
    masked = {}
    for key, item in fields.items():
        name = _full_name(key, parent, fields)
        level = suspicion(name)
        if inherited >= Suspicion.CERTAIN and not describes_secret(key):
            level = max(level, Suspicion.CERTAIN)
        masked[key] = _mask_value(item, name, level)
    return masked


def _full_name(key: str, parent: str, fields: dict[str, Any]) -> str:
    """Return the name to judge a field by. A short key takes its meaning from its neighbours."""
    word = key.lower()
    if word == "key" and isinstance(fields.get("secret"), str):
        return "access_key"
    if word in ("pass", "pwd", "pw") and ("user" in fields or "username" in fields):
        return "password"
    if word in ("key", "token", "pass", "pwd", "pw") or parent.lower() in ("keys", "tokens"):
        return max(key, f"{parent}.{key}", key=suspicion)
    if word == "value":  # as in a list of environment variables
        label = fields.get("name", fields.get("key"))
        return label if isinstance(label, str) and names_secret(label) else key
    return key


def _mask_list(items: list[Any], name: str, level: Suspicion) -> list[Any]:
    is_text = [isinstance(item, str) for item in items]
    if name.lower().endswith("auth") and is_text == [True, True]:  # a user and a password
        return [items[0], _mask_value(items[1], name, Suspicion.PASSWORD)]
    if is_text == [True, True] and _is_name_and_secret(*items):
        return [items[0], _mask_value(items[1], items[0], Suspicion.MEDIUM)]
    if level is Suspicion.HIGH:  # more likely a piece of a vocabulary than one credential
        level = Suspicion.MEDIUM
    words = _mask_words([item if isinstance(item, str) else "" for item in items])
    return [
        word if isinstance(item, str) and not is_secret(level, item)
        else _mask_value(item, name, level)
        for item, word in zip(items, words, strict=True)
    ]  # fmt: skip


def _is_name_and_secret(first: str, second: str) -> bool:
    """Return whether two texts are a name and its secret, as in `dict.items()`, not two names."""
    is_named = bool(_NAME.fullmatch(first)) and names_secret(first)
    return is_named and not names_secret(second) and is_secret(Suspicion.MEDIUM, second)


def _mask_words(words: Sequence[str]) -> list[str]:
    """Mask the words of a command line, in which one word can name the next."""
    masked, expected, takes_many = [], Suspicion.NONE, False
    for word in words:
        name, equals, value = word.partition("=")
        is_name = bool(_NAME.fullmatch(name))
        # What follows a switch may be an override of Hydra's. Base64 has "=" only at its end.
        is_override = is_name and value.strip("=") and (takes_many or expected < Suspicion.HIGH)
        if expected and not is_override and not _FLAG.fullmatch(word) and is_secret(expected, word):
            masked.append(_mask_value(word, "secret", expected))
            expected = expected if takes_many else Suspicion.NONE
            continue
        level = suspicion(name) if is_name else Suspicion.NONE
        has_fields = value.startswith(("{", "[")) and value.endswith(("}", "]"))
        if equals and is_secret(level, value) and not has_fields:
            masked.append(f"{name}={_mask_value(value, name, level)}")
        else:
            masked.append(_mask_and_remember(word))
        expected = Suspicion.NONE if equals or not level else _next_word_suspicion(name, level)
        takes_many = name.startswith("-") and name.endswith(("keys", "tokens"))
    return masked


def _next_word_suspicion(word: str, level: Suspicion) -> Suspicion:
    """Return the suspicion of the word that follows `word`, whose own suspicion is `level`."""
    if word.startswith("-"):
        return flag_suspicion(word)
    if level < Suspicion.HIGH:
        return Suspicion.NONE
    # yacs takes `HUB.TOKEN value`. In a list of names, the next word is just another name.
    return level if "." in word and word.isupper() else Suspicion.LOW


def _mask_and_remember(text: str) -> str:
    spans = list(find_secrets(text))
    for start, end in spans:
        _remember(text[start:end])
    return _replace(text, spans)


def _mask_copies(value: Any) -> Any:
    """Mask remembered secrets all through a JSON value, and any secret in a mapping's keys."""
    if isinstance(value, str):
        return mask_remembered(value)
    if isinstance(value, list):
        return [_mask_copies(item) for item in value]
    if not isinstance(value, dict):
        return value
    masked: dict[str, Any] = {}
    for number, (key, item) in enumerate(value.items(), 1):
        name = mask_text(key)
        if name != key and (name in masked or name in value):
            name = f"{name} ({number})"
        masked[name] = _mask_copies(item)
    return masked


def _remember_environment() -> None:
    for name, value in os.environ.copy().items():
        if names_secret(name) and _is_distinctive(value) and is_secret(suspicion(name), value):
            _remember(value)


def _remember(secret: str) -> None:
    """Remember each line of a secret, also as a repr and a URL would spell it."""
    for line in map(str.strip, secret.splitlines()):
        if len(line) >= _MIN_REMEMBERED_LENGTH and MASK not in line:
            for spelling in (line, repr(line)[1:-1], quote(line, safe="", errors="replace")):
                _remembered.pop(spelling, None)
                _remembered[spelling] = _is_distinctive(line)
    for oldest in list(_remembered)[:-_MAX_REMEMBERED]:
        _remembered.pop(oldest, None)


def _is_distinctive(secret: str) -> bool:
    if len(secret) < _MIN_DISTINCTIVE_LENGTH:
        return False
    return looks_random(secret) or not re.search(r"[/\s]", secret)


def _find_remembered(text: str, distinctive_only: bool) -> Iterator[Span]:
    for secret, is_distinctive in _remembered.copy().items():
        start = text.find(secret) if is_distinctive or not distinctive_only else -1
        while start >= 0:
            yield start, start + len(secret)
            start = text.find(secret, start + len(secret))


def _replace(text: str, spans: Iterable[Span]) -> str:
    """Put one mask in place of each stretch of text that the spans cover."""
    pieces: list[str] = []
    done = 0
    for start, end in sorted(spans):
        if start > done or not pieces:
            pieces += [text[done:start], MASK]
        done = max(done, end)
    return "".join(pieces) + text[done:]
