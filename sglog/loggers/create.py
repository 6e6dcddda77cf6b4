"""A logger from a key, a list of keys or a config."""

from __future__ import annotations

import difflib
from collections.abc import Mapping, Sequence
from typing import Any

from sglog._util import describe_value, log, to_list, unknown_name_message
from sglog.backends import Backend
from sglog.loggers import registry
from sglog.loggers.base import BaseLogger
from sglog.loggers.signatures import check_parameters, parameters
from sglog.loggers.tensorboard import TensorBoardLogger

_KEY_NAMES = ("logger", "sg_logger")
_SUPER_GRADIENTS_SECTION = "sg_logger_params"


def create_logger(
    spec: str | Sequence[str] | Mapping[str, Any] = "tensorboard", **params: Any
) -> BaseLogger:
    """The logger that `spec` names. `params` override what a mapping says."""
    config = _normalised(spec) if isinstance(spec, Mapping) else {"logger": spec}
    config.update(_section(_SUPER_GRADIENTS_SECTION, config.pop(_SUPER_GRADIENTS_SECTION, None)))
    keys = _keys(
        [layer.pop(name) for layer in (config, params) for name in _KEY_NAMES if name in layer]
    )
    known = registry.keys()  # reads the metadata of every installed package
    sections = _take_sections(known, config, params)

    def options_of(cls: type) -> dict[str, Any]:
        own = (_section(key, item) for key, item in sections if registry.is_key_of(key, cls))
        return {name: value for section in own for name, value in section.items()}

    classes = {registry.lookup(key): key for key in keys}  # two keys can name one class
    loggers = (cls for cls in classes if issubclass(cls, BaseLogger))
    main = next((cls for cls in loggers if cls is not TensorBoardLogger), TensorBoardLogger)
    if TensorBoardLogger in classes:
        config.update(options_of(TensorBoardLogger))
    options = {**config, **options_of(main), **params}
    others = [key for cls, key in classes.items() if cls not in (main, TensorBoardLogger)]
    further = [*to_list(options.get("backends") or []), *others]
    taken = {item: _own_parameters(item, main) for item in further if isinstance(item, str)}
    for name in set().union(*taken.values()):
        options.pop(name, None)
    _drop_foreign_sections(options, parameters(main) | known)
    check_parameters(main, options)

    def backend_for(key: str) -> Backend | None:
        top, given = ({n: layer[n] for n in taken[key] if n in layer} for layer in (config, params))
        return registry.to_backend(key, {**top, **options_of(registry.lookup(key)), **given})

    if further:
        built = (backend_for(item) if isinstance(item, str) else item for item in further)
        options["backends"] = [backend for backend in built if backend is not None]
    logger: BaseLogger = main(**options)
    return logger


def _own_parameters(key: str, main: type) -> set[str]:
    """Those that a further backend takes and the logger does not. They need no section."""
    return parameters(registry.lookup(key)) - parameters(main)


def _normalised(config: Mapping[Any, Any]) -> dict[str, Any]:
    """One level only: an OmegaConf section that is not in use must not be resolved."""
    normal: dict[str, Any] = {}
    for key, value in config.items():
        if (name := str(key).strip().lower()) in normal:
            raise ValueError(f"the config gives {name!r} twice")
        normal[name] = value
    return normal


def _section(name: str, section: Any) -> dict[str, Any]:
    if section is not None and not isinstance(section, Mapping):
        raise TypeError(
            f"expected {name!r} to be a section of options, got {describe_value(section)}"
        )
    return _normalised(section or {})


def _keys(given: list[Any]) -> list[str]:
    keys = given[-1] if given else "tensorboard"
    keys = keys.split(",") if isinstance(keys, str) else to_list(keys)
    if not keys:
        raise ValueError("expected at least one logger's key, such as 'tensorboard', got none")
    return [registry.normal(key) for key in keys]


def _take_sections(known: set[str], *layers: dict[str, Any]) -> list[tuple[str, Any]]:
    return [(key, layer.pop(key)) for layer in layers for key in list(layer) if key in known]


def _drop_foreign_sections(options: dict[str, Any], valid: set[str]) -> None:
    """A section for a backend that is not installed here is not in use. A typo is an error."""
    for name, value in list(options.items()):
        if name not in valid and isinstance(value, Mapping):
            if difflib.get_close_matches(name, valid, cutoff=0.7):
                raise ValueError(unknown_name_message("section", name, valid))
            log.warning("sglog: the section %r names no known backend, and is ignored", name)
            del options[name]
