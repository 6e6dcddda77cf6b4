"""Configs to masked JSON, and several of them to one view."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from sglog.errors import describe
from sglog.values import secrets
from sglog.values.payload import Encoded
from sglog.values.plain import Plain, fields_of

MAX_VALUES = 1_000_000

Configs = Mapping[str, Mapping[str, Any]]


def config_payload(config: Any) -> Encoded:
    if fields_of(config) is None:
        # Trainers keep their parameters in classes of their own.
        if callable(getattr(config, "to_dict", None)):
            config = config.to_dict()
        elif hasattr(config, "__dict__") and not callable(config):
            config = {key: item for key, item in vars(config).items() if not key.startswith("_")}
    if fields_of(config) is None:
        raise TypeError(
            "expected a mapping, dataclass, Namespace, pydantic model or OmegaConf, "
            f"got {describe(config)}"
        )
    plain = Plain(MAX_VALUES, secrets.mask_attributes).convert(config)
    return Encoded("config", secrets.mask(plain))


def merged(configs: Configs) -> dict[str, Any]:
    """The configs of all tags as one, for backends that have one config a run.

    A key that an earlier tag holds with another value goes under `<tag>/<key>`.
    """
    result: dict[str, Any] = {}
    for tag, config in configs.items():
        for key, value in config.items():
            result[key if result.get(key, value) == value else f"{tag}/{key}"] = value
    return result


def leaves(config: Mapping[str, Any]) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each value with the keys that lead to it. An empty dict counts as a value."""
    for key, value in config.items():
        if isinstance(value, dict) and value:
            yield from (((key, *path), leaf) for path, leaf in leaves(value))
        else:
            yield (key,), value
