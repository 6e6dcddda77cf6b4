"""Config keys, and the loggers and backends that they stand for."""

from __future__ import annotations

import importlib.metadata
import inspect
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from sglog._util import describe_value, log, unknown_name_message
from sglog.backends import Backend
from sglog.backends.webhook import WebhookBackend
from sglog.loggers.signatures import check_parameters

if TYPE_CHECKING:
    from sglog.sync import MirrorState

_ENTRY_POINTS = "sglog.loggers"
_Class = TypeVar("_Class", bound=type)

# SuperGradients' other keys, and what to use instead.
_ALTERNATIVES = {
    "dagshub_sg_logger": "DagsHub speaks MLflow: use 'mlflow', with the tracking_uri "
    "https://dagshub.com/<user>/<repository>.mlflow, and your DagsHub name and token in "
    "MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD",
    "deci_platform_sg_logger": "It cannot send to Deci's platform: use 'tensorboard', with a "
    "storage_location for a remote copy, or 'wandb', 'mlflow', 'clearml' or 'trackio'",
}

_classes: dict[str, type] = {}


class RegistrableLogger:
    """What the registry knows of a logger class. `BaseLogger` is its only direct subclass."""

    _backend_class: ClassVar[type[Backend] | None] = None
    """What the logger's key stands for in `backends=[...]` and in `sglog sync --to`."""


def register_logger(key: str) -> Callable[[_Class], _Class]:
    """Give a `BaseLogger` or `Backend` subclass a config key, as a class decorator.

    Args:
        key: The name by which `create_logger`, config files and `backends=[...]` find the class.
            Its case does not matter.

    Raises:
        TypeError: The key is no text, or the class is neither a logger nor a backend.
        ValueError: Another class has that key.
    """
    name = normalize_key(key)

    def register(cls: _Class) -> _Class:
        if not (isinstance(cls, type) and issubclass(cls, RegistrableLogger | Backend)):
            raise TypeError(
                f"expected a subclass of BaseLogger or Backend, got {describe_value(cls)}"
            )
        taken = _classes.get(name, cls)
        if _full_name(taken) != _full_name(cls):  # the same name is a notebook cell run again
            raise ValueError(f"the key {name!r} is taken by {_full_name(taken)}")
        _classes[name] = cls
        return cls

    return register


def _full_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def normalize_key(key: object) -> str:
    """Return a config key in lower case, without spaces around it."""
    if not isinstance(key, str) or not key.strip():
        raise TypeError(f"expected a logger's key, such as 'wandb', got {describe_value(key)}")
    return key.strip().lower()


def keys() -> set[str]:
    """Return every config key: the registered ones, and those of installed plug-ins."""
    return {*_classes, *_entry_points()}


def _entry_points() -> dict[str, importlib.metadata.EntryPoint]:
    points = importlib.metadata.entry_points(group=_ENTRY_POINTS)
    return {normalize_key(point.name): point for point in points}


def lookup(key: object) -> type:
    """Return the class behind a key, loading its plug-in. Raises ValueError if there is none."""
    name = normalize_key(key)
    if name not in _classes:
        if (point := _entry_points().get(name)) is None:
            if name in _ALTERNATIVES:
                raise ValueError(f"sglog has no {name!r}. {_ALTERNATIVES[name]}")
            raise ValueError(unknown_name_message("logger", key, keys()))
        register_logger(name)(point.load())
    return _classes[name]


def is_key_of(key: str, cls: type) -> bool:
    """Return whether `key` stands for `cls`, without loading a plug-in that is not in use."""
    return _classes.get(key) is cls


def backend_class(key: object) -> type | None:
    """Return the backend class behind a key, or None for TensorBoard, which every run has."""
    cls = lookup(key)
    found: type | None = cls._backend_class if issubclass(cls, RegistrableLogger) else cls
    if found is None and cls is not _classes["tensorboard"]:
        raise ValueError(
            f"{normalize_key(key)!r} is a logger class, and a run has only one: list it first, "
            "or register a Backend under that key"
        )
    return found


def to_backend(key: object, options: Mapping[str, Any]) -> Backend | None:
    """Build the backend behind a key. Returns None for TensorBoard."""
    if (cls := backend_class(key)) is None:
        return None
    if inspect.getfullargspec(cls).varkw is None:
        check_parameters(cls, options)
    backend: Backend = cls(**options)
    return backend


def to_backends(items: object) -> list[Backend]:
    """Read the option `backends`: a key or a `Backend`, or a list of those."""
    if items is None or isinstance(items, str | Backend):
        items = [items] if items else []
    if isinstance(items, Mapping) or not isinstance(items, Iterable):
        raise TypeError(
            f"backends: expected keys or Backend instances, got {describe_value(items)}"
        )
    backends = (item if isinstance(item, Backend) else to_backend(item, {}) for item in items)
    return [backend for backend in backends if backend is not None]


def from_mirror_state(state: MirrorState) -> Backend | None:
    """Build the backend that a mirror's saved state names. Only a registered class is built."""
    if state.backend == WebhookBackend.name:
        return WebhookBackend()
    named = {point.attr: key for key, point in _entry_points().items()}
    for key, cls in _classes.items():
        own = getattr(cls, "name", None)  # a property, unless the class sets it
        named[own if isinstance(own, str) else cls.__name__] = key
    return to_backend(named.get(state.backend, state.backend), state.options)


def recorded_backends(folder: Path) -> list[Backend]:
    """Build the backends that a run was mirrored to, for a logger's copy that resumes it."""
    from sglog.sync import read_mirror_states

    backends = []
    for state in read_mirror_states(folder):
        try:
            backends.append(from_mirror_state(state))
        except (TypeError, ValueError):
            log.warning("sglog: %s is not registered, so this copy cannot feed it", state.name)
    return [backend for backend in backends if backend is not None]
