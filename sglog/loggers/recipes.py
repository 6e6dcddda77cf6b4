"""Finding a logger's config within a recipe of SuperGradients, which is mostly about training."""

from __future__ import annotations

import re
from collections.abc import Container, Mapping
from typing import Any

from sglog._util import describe_value, log

_TRAINING_SECTION = "training_hyperparams"
_LOGGER_KEYS = ("sg_logger", "sg_logger_params")
_TRAINER_KEYS = ("max_epochs", "initial_lr", "lr_mode", "loss", "optimizer", "architecture")
_RECIPE_KEYS = ("architecture", "arch_params", "dataset_params", "checkpoint_params")
_REFERENCE = re.compile(r"\$\{([\w.]+)\}")
_MISSING = "???"  # Hydra's word for a value that must be given


def is_recipe(config: Mapping[Any, Any]) -> bool:
    """Return whether a config is a whole recipe, or the Trainer's `training_params`."""
    keys = set(config)
    names_logger = not keys.isdisjoint(_LOGGER_KEYS)
    is_training_params = names_logger and not keys.isdisjoint(_TRAINER_KEYS)
    is_uncomposed = "defaults" in keys and not keys.isdisjoint(_RECIPE_KEYS)
    return _TRAINING_SECTION in keys or is_training_params or is_uncomposed


def logger_part(recipe: Mapping[Any, Any], known: Container[str]) -> dict[str, Any]:
    """Return what a recipe says about its logger, as a config for `create_logger`.

    That is its `sg_logger` keys, its `resume`, and the top-level keys that are `known`, such as
    `experiment_name`. Nothing else is read, so the rest of an OmegaConf need not resolve.
    """
    training = recipe.get(_TRAINING_SECTION) or {}
    if not isinstance(training, Mapping):
        raise TypeError(
            f"expected {_TRAINING_SECTION!r} to be a section, got {describe_value(training)}. "
            "Compose the recipe with Hydra first"
        )
    config: dict[str, Any] = {}
    for layer in (recipe, training):
        config.update({key: layer[key] for key in layer if key in _LOGGER_KEYS})
        if layer.get("resume") is not None:
            config["resumed"] = layer["resume"]
    config.update({key: recipe[key] for key in recipe if key in known})
    if "defaults" in recipe and config.keys().isdisjoint(("logger", "sg_logger")):
        log.warning(
            "sglog: this recipe names no logger itself, and the files under its 'defaults' are "
            "not read. If one of those does, compose the recipe with Hydra first."
        )
    return {key: _resolved(value, recipe) for key, value in config.items()}


def _resolved(value: Any, recipe: Mapping[Any, Any]) -> Any:
    """Fill in references such as `${architecture}`, which a recipe read as plain YAML still has."""

    def replace(reference: re.Match[str]) -> str:
        found: Any = recipe
        for key in reference[1].split("."):
            found = found.get(key) if isinstance(found, Mapping) else None
        is_given = isinstance(found, str | int | float) and found != _MISSING
        return str(found) if is_given else reference[0]

    if isinstance(value, dict):
        return {key: _resolved(item, recipe) for key, item in value.items()}
    return _REFERENCE.sub(replace, value) if isinstance(value, str) else value
