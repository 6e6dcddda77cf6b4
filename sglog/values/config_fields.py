"""Finding the named values of a config, whatever object holds them."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import enum
import functools
import inspect
import re
import types
from collections.abc import Mapping
from typing import Any

from sglog.values.descriptions import has_own_repr
from sglog.values.foreign import is_instance, is_omegaconf

Fields = Mapping[Any, Any]

_CONFIG_CLASS_NAME = re.compile(
    r"(config(uration|dict)?|cfg|conf|args|arguments|params|parameters|settings|options|opts"
    r"|flagvalues|hpmstruct)$",
    re.IGNORECASE,
)


def fields_of(value: Any) -> Fields | None:
    """Return the fields of a container that declares them, or None if `value` is not one.

    Those are mappings, OmegaConf, namespaces, named tuples, and instances of dataclasses and of
    attrs' and pydantic's classes.
    """
    if is_omegaconf(value) and isinstance(value, Mapping):
        return {key: resolve_entry(value, key) for key in value}
    if isinstance(value, Mapping):
        return value
    if isinstance(value, argparse.Namespace | types.SimpleNamespace):
        return vars(value)
    if isinstance(value, type):
        return None
    if dataclasses.is_dataclass(value):
        return _read(value, [field.name for field in dataclasses.fields(value)])
    if hasattr(type(value), "__attrs_attrs__"):
        return _read(value, [field.name for field in value.__attrs_attrs__])
    if any(is_instance(value, module, "BaseModel") for module in ("pydantic", "pydantic.v1")):
        return dict(value)
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return dict(value._asdict())
    return None


def _read(value: object, names: list[str]) -> Fields:
    return {name: getattr(value, name, None) for name in names}  # a field can be unset


def resolve_entry(container: Any, key: Any) -> Any:
    """Return an OmegaConf entry, or its text as typed if it is missing or cannot be resolved."""
    try:
        return container[key]
    except Exception:
        return str(container._get_node(key)._value())


def config_fields(config: Any) -> Fields | None:
    """Return the fields of any object that is known to be a config, or None if it has none.

    Beyond the containers of `fields_of`, that is an object that can give its fields as a dict, or
    a class, an instance or a module with public attributes.
    """
    if inspect.ismodule(config):
        is_absl = config.__name__ == "absl.flags"
        return config_fields(config.FLAGS) if is_absl else _module_attributes(config) or None
    if isinstance(config, type):
        return _class_fields(config) or None
    if not isinstance(config, Mapping) and (exported := _exported(config)) is not None:
        return exported
    if (declared := fields_of(config)) is not None:
        return {**declared, **extra} if (extra := _undeclared(config, declared)) else declared
    if callable(config) or hasattr(type(config), "__array__") or isinstance(config, enum.Enum):
        return None
    return _instance_attributes(config) or _properties(config) or None


class Undeclared:
    """Holds an attribute that is no field. It may be data, and then must not cost the config."""

    def __init__(self, value: object) -> None:
        self.value = value


def _undeclared(config: Any, declared: Fields) -> Fields:
    """Return the settings that a container holds beside its fields, which are easy to overlook.

    Those lack an annotation, or were set later, as in `__post_init__`.
    """
    is_record = dataclasses.is_dataclass(config) or hasattr(type(config), "__attrs_attrs__")
    is_namespace = isinstance(config, dict) and len(declared) == 0  # it may have attributes
    if not (is_record or is_namespace):
        return {}
    found = _class_attributes(type(config)) if is_record else {}
    for name, value in getattr(config, "__dict__", {}).items():  # with slots, there is none
        if not str(name).startswith("_"):
            found[name] = Undeclared(value)
    return {name: value for name, value in found.items() if name not in declared}


def looks_like_config(value: object) -> bool:
    """Return whether a value within a config is a group of settings, rather than one setting.

    It is if its class is named like one, or if it holds only data and has no repr to show it by.
    """
    if isinstance(value, type):  # with a constructor, it is a choice such as `BertConfig`
        is_namespace = inspect.getattr_static(value, "__init__") is object.__init__
        return is_namespace and (_is_named_config(value) or not _has_methods(value))
    is_plain_data = not (has_own_repr(value) or _has_methods(type(value)))
    return is_plain_data or _is_named_config(type(value))


def _is_named_config(cls: type) -> bool:
    return any(_CONFIG_CLASS_NAME.search(base.__name__) for base in cls.__mro__)


def _exported(config: Any) -> Fields | None:
    """Return the fields as the object gives them, since it can have more than its attributes."""
    kind = type(config)  # not the object, whose `__getattr__` may answer to any name
    for method in ("to_dict", "as_dict", "flag_values_dict"):
        if callable(getattr(kind, method, None)):
            with contextlib.suppress(NotImplementedError, TypeError):  # or it wants arguments
                if isinstance(fields := getattr(config, method)(), Mapping):
                    return fields
    if hasattr(kind, "keys") and hasattr(kind, "__getitem__") and not callable(config):
        return dict(config)
    return None


def _is_method(owner: type, name: str, value: object) -> bool:
    """Return whether a class attribute is code, and not a setting such as `act = F.relu`."""
    function = value.__func__ if isinstance(value, staticmethod) else value
    if inspect.isfunction(function):
        return function.__qualname__.endswith(f"{owner.__name__}.{name}") or name.startswith("__")
    return hasattr(type(function), "__get__") and not isinstance(function, functools.partial)


def _has_methods(cls: type) -> bool:
    """Return whether a class has public methods, or can be called, indexed or iterated over."""
    counted = ("__call__", "__getitem__", "__iter__", "__new__")
    return any(
        (not name.startswith("_") or name in counted)
        and (callable(value) or isinstance(value, classmethod))
        and _is_method(base, name, value)
        for base in cls.__mro__[:-1]
        for name, value in vars(base).items()
    )


def _class_attributes(cls: type) -> dict[str, Any]:
    """Return the public attributes that a class and its bases define, without their methods."""
    found: dict[str, Any] = {}
    for base in reversed(cls.__mro__[:-1]):
        for name, value in vars(base).items():
            if name.startswith("_") or _is_method(base, name, value):
                found.pop(name, None)
            else:
                found[name] = value.__func__ if isinstance(value, staticmethod) else value
    return found


def _class_fields(cls: type) -> Fields:
    """Return the fields of a config that is kept in a class, of which no instance was made."""
    if issubclass(cls, enum.Enum):
        return {name: member.value for name, member in cls.__members__.items()}
    if hasattr(cls, "__attrs_attrs__") or hasattr(cls, "model_fields"):
        return {}  # these keep their defaults elsewhere, so it takes an instance
    if issubclass(cls, tuple):
        return dict(getattr(cls, "_field_defaults", {}))
    defaults = {}
    for field in dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ():
        if field.default_factory is not dataclasses.MISSING:
            defaults[field.name] = field.default_factory()
        elif field.default is not dataclasses.MISSING:  # with slots, the class has lost it
            defaults[field.name] = field.default
    return {**defaults, **_class_attributes(cls)}


def _instance_attributes(config: object) -> dict[str, Any]:
    found = _class_attributes(type(config))
    for base in reversed(type(config).__mro__):
        for name, slot in vars(base).items() if "__slots__" in vars(base) else ():
            if inspect.ismemberdescriptor(slot):
                with contextlib.suppress(AttributeError):  # it is not set
                    found[name] = slot.__get__(config)
    found.update(getattr(config, "__dict__", {}))
    return {name: value for name, value in found.items() if not str(name).startswith("_")}


def _properties(config: object) -> dict[str, Any]:
    """Return the public properties. They run the user's code, so they are the last resort."""
    members = inspect.getmembers(type(config), lambda member: isinstance(member, property))
    return {name: getattr(config, name) for name, _ in members if not name.startswith("_")}


def _module_attributes(module: types.ModuleType) -> dict[str, Any]:
    """Return what a module such as config.py assigns, without what it imports or defines."""

    def is_setting(name: str, value: object) -> bool:
        if isinstance(value, type) and value.__module__ == module.__name__:
            return looks_like_config(value)
        is_named_code = callable(value) and getattr(value, "__name__", None) == name
        is_typing = type(value).__module__ in ("typing", "__future__")
        return not (inspect.ismodule(value) or is_named_code or is_typing)

    public = {name: value for name, value in vars(module).items() if not name.startswith("_")}
    return {name: value for name, value in public.items() if is_setting(name, value)}
