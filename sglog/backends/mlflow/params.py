"""Sends configs as an MLflow run's params, which MLflow never lets change."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from sglog.backends.mlflow import limits, names
from sglog.backends.mlflow.run import MLflowRunWriter
from sglog.format import Configs, leaves, merged


def send(run: MLflowRunWriter, configs: Configs) -> None:
    """Send the configs' values that the run lacks.

    A param keeps its first value, and a later one goes in the tag `sglog.current.<key>`.
    """
    held, new, changed = run.data(), {}, {}
    for key, value in _params(merged(configs)).items():
        tag = names.tag_key("current", key)
        if key not in held.params:
            new[key] = value
        elif tag in held.tags or held.params[key] != value:
            changed[tag] = value
    run.log_params(new)
    run.set_tags(changed)


def _params(config: Mapping[str, Any]) -> dict[str, str]:
    params: dict[str, str] = {}
    for path, value in leaves(config):
        name = "/".join(path)
        if (key := names.key(name)) in params:  # both {"a/b": 1} and {"a": {"b": 2}}
            key = names.with_digest(key[:200], repr(path))
        params[key] = limits.fitted(str(value), limits.MAX_PARAM_VALUE)
    return params
