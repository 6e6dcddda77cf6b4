"""A run's configs as one mapping, for the places that show only one."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

Configs = Mapping[str, Mapping[str, Any]]
"""A run's configs, each under the tag that it was logged with."""


def merged(configs: Configs) -> dict[str, Any]:
    """Merge the configs of all tags into one, for backends that have one config a run.

    A key that an earlier tag holds with another value goes under `<tag>/<key>`.
    """
    result: dict[str, Any] = {}
    for tag, config in configs.items():
        for key, value in config.items():
            result[key if result.get(key, value) == value else f"{tag}/{key}"] = value
    return result


def leaves(config: Mapping[str, Any]) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Yield each value of a nested config with its path of keys. An empty dict is a value."""
    for key, value in config.items():
        if isinstance(value, dict) and value:
            yield from (((key, *path), leaf) for path, leaf in leaves(value))
        else:
            yield (key,), value
