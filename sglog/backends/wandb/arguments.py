"""Declares the arguments of `wandb.init`, and checks them without importing wandb."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence, Set
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict
from urllib.parse import urlsplit

from sglog._util import choice, describe_value, read_option, to_text, unknown_name_message
from sglog._util.secrets import mask_text, names_secret
from sglog.values import JsonConverter

if TYPE_CHECKING:
    import argparse

    import wandb


class WandbInitArguments(TypedDict, total=False):
    """The arguments that sglog passes on to `wandb.init`. None is the same as leaving one out."""

    allow_val_change: bool | None
    """Whether the script may change a value of `wandb.config` that is already set."""
    anonymous: Literal["never", "allow", "must"] | None
    """Whether to log without an account, with a client that still offers that."""
    config: Mapping[str, object] | argparse.Namespace | str | None
    """The first values of `wandb.config`, or the path of a YAML file that holds them."""
    config_exclude_keys: Sequence[str] | None
    """The keys of `config` to leave out."""
    config_include_keys: Sequence[str] | None
    """The only keys of `config` to keep."""
    dir: str | os.PathLike[str] | None
    """Where the client keeps its own files. By default that is the run folder."""
    force: bool | None
    """Whether the client insists on a login."""
    fork_from: str | None
    """A point of another run from which this one starts, as "<id>?_step=<row>"."""
    group: str | None
    """The group under which W&B shows related runs together."""
    id: str | None
    """The id of the W&B run to make or continue. `wandb_id` means the same, and comes first."""
    job_type: str | None
    """What the run does within its group, such as "train" or "eval"."""
    mode: Literal["online", "offline", "disabled", "shared"] | None
    """Whether the client sends the run, keeps it on disk, drops it, or shares it with others."""
    monitor_gym: bool | None
    """Whether the client logs the videos of Gym environments."""
    name: str | None
    """The run's name in W&B, in place of `experiment_name`."""
    notes: str | None
    """A description of the run. Secrets in it are masked."""
    project: str | None
    """The W&B project, in place of `project_name`."""
    reinit: bool | Literal["default", "return_previous", "finish_previous", "create_new"] | None
    """Accepted and not used: sglog decides how its run opens beside others."""
    resume: bool | Literal["allow", "never", "must", "auto"] | None
    """Whether a W&B run of this id may, must or must not exist. True and "auto" mean "allow"."""
    resume_from: str | None
    """A point to which the run is rewound before it goes on, as "<id>?_step=<row>"."""
    settings: wandb.Settings | Mapping[str, object] | None
    """Further settings of the client, such as a proxy."""
    sync_tensorboard: bool | None
    """Whether the client also imports what the script's own TensorBoard writers log."""
    tags: Sequence[str] | str | None
    """Labels to filter runs by, as a list or separated by commas."""
    tensorboard: bool | None
    """The client's older name for `sync_tensorboard`."""


INIT_ARGUMENTS = tuple(sorted(["entity", *WandbInitArguments.__annotations__]))
"""The names of those arguments, and `entity`, for which `WandbLogger` has its own parameter."""

_TEXTS = ("entity", "group", "id", "job_type", "name", "notes", "project")
_MODES = ("online", "offline", "disabled", "shared")


def checked(given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments in their normal form, without those that are None.

    Raises TypeError or ValueError for an unknown name or a bad value.
    """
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
    """Return the arguments that `sglog sync` needs to start the same run.

    They are stored in the run folder, so `settings`, which can hold a key, is not among them.
    """
    return {name: value for name, value in arguments.items() if name in (*_TEXTS, "tags", "config")}


def for_pickle(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments as builtins without secrets. Whoever loads them uses their own login."""
    kept = dict(arguments)
    if "settings" in kept:
        kept["settings"] = _settings_without_secrets(kept["settings"])
    return {name: _as_builtins(value) for name, value in kept.items()}


def _settings_without_secrets(settings: Any) -> dict[str, Any]:
    if not isinstance(settings, Mapping):
        settings = {name: getattr(settings, name) for name in settings.model_fields_set}
    return {
        name: value
        for name, value in settings.items()
        if name.endswith("_file") or not (names_secret(name) or name == "x_extra_http_headers")
        if mask_text(str(value)) == str(value)
    }


def _as_builtins(value: Any) -> Any:
    if value is None or type(value) in (bool, int, float, str, bytes):
        return value
    if isinstance(value, Mapping):
        return {_as_builtins(key): _as_builtins(item) for key, item in value.items()}
    if isinstance(value, Sequence | Set) and not isinstance(value, str):
        return (tuple if isinstance(value, tuple) else list)(map(_as_builtins, value))
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if type(value).__name__ == "RunMoment":  # how the client holds `fork_from` and `resume_from`
        return f"{value.run}?{value.metric}={value.value}"
    return JsonConverter(10_000).convert(value)


def public_url(url: str | None) -> str | None:
    """Return the URL without its user and password."""
    if url is None:
        return None
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()


def project(name: str) -> str:
    """Return the nearest project name that W&B accepts."""
    return re.sub(r"[/\\#?%:]", "-", name)[:128]


def server_url(value: Any) -> str:
    """Return the option `api_server` in its normal form. Raises ValueError if it is no URL."""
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
    """Read a YAML file in the client's form. That is done here so that its secrets are masked."""
    import yaml

    try:
        entries = yaml.safe_load(Path(path).read_bytes()) or {}
        return {key: item["value"] for key, item in entries.items() if key != "wandb_version"}
    except (OSError, yaml.YAMLError, AttributeError, KeyError, TypeError) as error:
        raise ValueError(
            f"expected a YAML file with `key: {{value: ...}}` entries at {path!r} ({error!r})"
        ) from None


_READERS = {"mode": choice("W&B mode", _MODES), "tags": _tags, "config": _config}
