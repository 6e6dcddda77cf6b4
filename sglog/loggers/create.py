"""A logger from a key, a list of keys or a config."""

from __future__ import annotations

import difflib
import re
from collections.abc import Mapping, Sequence
from typing import Any

from sglog._util import describe_value, log, to_list, unknown_name_message
from sglog.backends import Backend
from sglog.loggers import recipes, registry
from sglog.loggers.base import BaseLogger
from sglog.loggers.signatures import check_parameters, parameters
from sglog.loggers.tensorboard import TensorBoardLogger

_KEY_NAMES = ("logger", "sg_logger")
_SUPER_GRADIENTS_SECTION = "sg_logger_params"
_INTERPOLATION = re.compile(r"\$\{[\w.:]+\}?")


def create_logger(
    spec: str | Sequence[str] | Mapping[str, Any] = "tensorboard", **params: Any
) -> BaseLogger:
    """Make a logger from a config key, from several keys or from a config.

    Args:
        spec: A key such as "tensorboard", "wandb" or "mlflow"; a list of keys, to log to all of
            them; or a config, as from `load_config`. A config has its keys under "logger", options
            at the top level, and optionally a section of options under each key's name.
            Of a whole SuperGradients recipe, only the part about the logger is used.
        **params: Arguments of the logger, such as `experiment_name`. They override the config.

    Returns:
        The logger. On the main rank its run is open, so close it or use it in a `with` block.

    Raises:
        TypeError, ValueError: A key or an option is unknown, or a value is bad.
        LoggerError: The folder is in use, or storage or a backend rejects the credentials.
    """
    known = registry.keys()  # reads the metadata of every installed package
    config = normalized_config(spec) if isinstance(spec, Mapping) else {"logger": spec}
    keys = _chosen_keys(
        [layer.pop(name) for layer in (config, params) for name in _KEY_NAMES if name in layer]
    )
    sections = _take_sections(known, config, params)

    def options_of(cls: type) -> dict[str, Any]:
        own = (_section(key, item) for key, item in sections if registry.is_key_of(key, cls))
        return {name: value for section in own for name, value in section.items()}

    classes = {registry.lookup(key): key for key in keys}  # two keys can name one class
    loggers = (cls for cls in classes if issubclass(cls, BaseLogger))
    logger_class = next((cls for cls in loggers if cls is not TensorBoardLogger), TensorBoardLogger)
    if TensorBoardLogger in classes:
        config.update(options_of(TensorBoardLogger))
    options = {**config, **options_of(logger_class), **params}
    others = [key for cls, key in classes.items() if cls not in (logger_class, TensorBoardLogger)]
    backends = [*to_list(options.get("backends") or []), *others]
    backend_parameters = {
        item: _backend_only_parameters(item, logger_class)
        for item in backends
        if isinstance(item, str)
    }
    for name in set().union(*backend_parameters.values()):
        options.pop(name, None)
    _drop_foreign_sections(options, parameters(logger_class) | known)
    check_parameters(logger_class, options)
    _warn_of_interpolations({name: options[name] for name in options.keys() - params.keys()})

    def backend_for(key: str) -> Backend | None:
        top, given = (
            {n: layer[n] for n in backend_parameters[key] if n in layer}
            for layer in (config, params)
        )
        return registry.to_backend(key, {**top, **options_of(registry.lookup(key)), **given})

    if backends:
        built = (backend_for(item) if isinstance(item, str) else item for item in backends)
        options["backends"] = [backend for backend in built if backend is not None]
    logger: BaseLogger = logger_class(**options)
    return logger


def normalized_config(spec: Mapping[Any, Any]) -> dict[str, Any]:
    """Return a config with its keys in lower case, and in sglog's form if in SuperGradients'."""
    if recipes.is_recipe(spec):
        spec = recipes.logger_part(spec, {"logger", *registry.keys(), *parameters(BaseLogger)})
    config = _lower_keys(spec)
    config.update(_section(_SUPER_GRADIENTS_SECTION, config.pop(_SUPER_GRADIENTS_SECTION, None)))
    if config.get("sg_logger") == "sglog":  # the Trainer's key for all of sglog's loggers
        del config["sg_logger"]
    return config


def _warn_of_interpolations(options: Mapping[str, Any]) -> None:
    """Warn of a `${...}` that is about to be taken for a name, as when a file is Hydra's."""
    for name, value in sorted(options.items()):
        if isinstance(value, str) and (found := _INTERPOLATION.search(value)):
            message = "sglog: %s has %s, which is used as typed. OmegaConf.load would fill it in."
            log.warning(message, name, found[0])


def _backend_only_parameters(key: str, logger_class: type) -> set[str]:
    """Return the parameters that a backend has and the logger lacks. They need no section."""
    return parameters(registry.lookup(key)) - parameters(logger_class)


def _lower_keys(config: Mapping[Any, Any]) -> dict[str, Any]:
    """Lower-case the top-level keys. An OmegaConf section that is not in use stays unresolved."""
    lowered: dict[str, Any] = {}
    for key, value in config.items():
        if (name := str(key).strip().lower()) in lowered:
            raise ValueError(f"the config gives {name!r} twice")
        lowered[name] = value
    return lowered


def _section(name: str, section: object) -> dict[str, Any]:
    """Return the options in a config's section, which may be empty."""
    if section is not None and not isinstance(section, Mapping):
        raise TypeError(
            f"expected {name!r} to be a section of options, got {describe_value(section)}"
        )
    return _lower_keys(section or {})


def _chosen_keys(given: list[Any]) -> list[str]:
    """Return the config keys in the last of the values given for "logger"."""
    keys = given[-1] if given else "tensorboard"
    keys = keys.split(",") if isinstance(keys, str) else to_list(keys)
    if not keys:
        raise ValueError("expected at least one logger's key, such as 'tensorboard', got none")
    return [registry.normalize_key(key) for key in keys]


def _take_sections(known: set[str], *layers: dict[str, Any]) -> list[tuple[str, Any]]:
    """Remove the sections that are named after config keys, and return them in order."""
    return [(key, layer.pop(key)) for layer in layers for key in list(layer) if key in known]


def _drop_foreign_sections(options: dict[str, Any], valid: set[str]) -> None:
    """Drop the sections of backends that are not installed, but raise for what looks mistyped."""
    for name, value in list(options.items()):
        if name not in valid and isinstance(value, Mapping):
            if difflib.get_close_matches(name, valid, cutoff=0.7):
                raise ValueError(unknown_name_message("section", name, valid))
            log.warning("sglog: the section %r names no known backend, and is ignored", name)
            del options[name]
