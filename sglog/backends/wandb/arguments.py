"""The arguments of `wandb.init`, checked without importing wandb."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from sglog.errors import describe, unknown
from sglog.options import choice, read, text
from sglog.values.plain import Plain

INIT_ARGUMENTS = (
    *("allow_val_change", "anonymous", "config", "config_exclude_keys", "config_include_keys"),
    *("dir", "entity", "force", "fork_from", "group", "id", "job_type", "mode", "monitor_gym"),
    *("name", "notes", "project", "reinit", "resume", "resume_from", "settings"),
    *("sync_tensorboard", "tags", "tensorboard"),
)
_TEXTS = ("entity", "group", "id", "job_type", "name", "notes", "project")
_MODES = ("online", "offline", "disabled", "shared")


def checked(given: Mapping[str, Any]) -> dict[str, Any]:
    arguments = {name: value for name, value in given.items() if value is not None}
    for name, value in arguments.items():
        if name not in INIT_ARGUMENTS:
            raise TypeError(unknown("W&B parameter", name, INIT_ARGUMENTS))
        if reader := text if name in _TEXTS else _READERS.get(name):
            arguments[name] = read(name, reader, value)
    if re.search(r"[\\/:;,#?']", arguments.get("id", "")):
        raise ValueError(f"wandb_id: expected none of \\/:;,#?' in it, got {arguments['id']!r}")
    return arguments


def recorded(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """What `sglog sync` needs to start the same run. `settings` can hold a key, so it is not."""
    return {name: value for name, value in arguments.items() if name in (*_TEXTS, "tags", "config")}


def project(name: str) -> str:
    """The nearest name that W&B accepts."""
    return re.sub(r"[/\\#?%:]", "-", name)[:128]


def server_url(value: Any) -> str:
    url = text(value).rstrip("/")
    if not re.fullmatch(r"https?://[^/\s]+(/.*)?", url, re.IGNORECASE):
        raise ValueError(f"expected a URL such as https://wandb.example.com, got {value!r}")
    scheme, rest = url.split("://", 1)
    return f"{scheme.lower()}://{rest}"


def _tags(value: Any) -> list[str]:
    tags = value.split(",") if isinstance(value, str) else Plain(10_000).convert(value)
    if not isinstance(tags, list):
        raise TypeError(f"expected a list of tags, got {describe(value)}")
    return [tag for tag in map(text, tags) if tag]


def _config(value: Any) -> Any:
    from sglog.values.config import config_payload

    return value if isinstance(value, str) else config_payload(value).value  # a str is a path


_READERS = {"mode": choice("W&B mode", _MODES), "tags": _tags, "config": _config}
