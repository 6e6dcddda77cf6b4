"""The arguments of `wandb.init`, checked without importing wandb."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from sglog._util import choice, describe_value, read_option, to_text, unknown_name_message
from sglog._util.secrets import mask_text, names_secret
from sglog.values import JsonConverter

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
            raise TypeError(unknown_name_message("W&B parameter", name, INIT_ARGUMENTS))
        if reader := to_text if name in _TEXTS else _READERS.get(name):
            arguments[name] = read_option(name, reader, value)
    if re.search(r"[\\/:;,#?']", arguments.get("id", "")):
        raise ValueError(f"wandb_id: expected none of \\/:;,#?' in it, got {arguments['id']!r}")
    if "notes" in arguments:
        arguments["notes"] = mask_text(arguments["notes"])
    rewound = str(arguments.get("resume_from", "")).partition("?")[0]
    if isinstance(arguments.get("resume_from"), str) and arguments.get("id", rewound) != rewound:
        raise ValueError(
            f"resume_from rewinds the run {rewound!r}, but wandb_id is {arguments['id']!r}. "
            "To start a new run from that point, use fork_from."
        )
    return arguments


def recorded(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """What `sglog sync` needs to start the same run. `settings` can hold a key, so it is not."""
    return {name: value for name, value in arguments.items() if name in (*_TEXTS, "tags", "config")}


def without_secrets(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """For a pickle. Whoever loads it sends with their own login."""
    if (settings := arguments.get("settings")) is None:
        return dict(arguments)
    if not isinstance(settings, Mapping):
        settings = {name: getattr(settings, name) for name in settings.model_fields_set}
    kept = {
        name: value
        for name, value in settings.items()
        if name.endswith("_file") or not (names_secret(name) or name == "x_extra_http_headers")
        if mask_text(str(value)) == str(value)
    }
    return {**arguments, "settings": kept}


def public_url(url: str | None) -> str | None:
    """Without a user and a password."""
    if url is None:
        return None
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()


def project(name: str) -> str:
    """The nearest name that W&B accepts."""
    return re.sub(r"[/\\#?%:]", "-", name)[:128]


def server_url(value: Any) -> str:
    url = to_text(value).rstrip("/")
    if not re.fullmatch(r"https?://[^/\s]+(/.*)?", url, re.IGNORECASE):
        raise ValueError(f"expected a URL such as https://wandb.example.com, got {value!r}")
    scheme, rest = url.split("://", 1)
    return f"{scheme.lower()}://{rest}"


def _tags(value: Any) -> list[str]:
    tags = value.split(",") if isinstance(value, str) else JsonConverter(10_000).convert(value)
    if not isinstance(tags, list):
        raise TypeError(f"expected a list of tags, got {describe_value(value)}")
    return [tag for tag in map(to_text, tags) if tag]


def _config(value: Any) -> Any:
    from sglog.values.encoders.config import config_payload

    return config_payload(_read_config_file(value) if isinstance(value, str) else value).value


def _read_config_file(path: str) -> dict[str, Any]:
    """A YAML file in the client's form. It is read here so that its secrets are masked."""
    import yaml

    try:
        entries = yaml.safe_load(Path(path).read_bytes()) or {}
        return {key: item["value"] for key, item in entries.items() if key != "wandb_version"}
    except (OSError, yaml.YAMLError, AttributeError, KeyError, TypeError) as error:
        raise ValueError(
            f"expected a YAML file with `key: {{value: ...}}` entries at {path!r} ({error!r})"
        ) from None


_READERS = {"mode": choice("W&B mode", _MODES), "tags": _tags, "config": _config}
