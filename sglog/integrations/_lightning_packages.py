"""Lightning's classes, from each of the two packages that it is published as.

`lightning.pytorch` and `pytorch_lightning` hold the same code, but a class of one means nothing
to the other. Installing the first brings the second, and a program may use either.
"""

from __future__ import annotations

import importlib
from typing import Any

from sglog.integrations._extras import needs_extra

_MODULES = {  # by the name of the class
    "Callback": "callbacks",
    "ModelCheckpoint": "callbacks",
    "OnExceptionCheckpoint": "callbacks",
    "Logger": "loggers",
    "DummyLogger": "loggers.logger",
}


def _classes_of(package: str) -> dict[str, type]:
    try:
        return {
            name: getattr(importlib.import_module(f"{package}.{module}"), name)
            for name, module in _MODULES.items()
        }
    except AttributeError as error:  # as with version 1, which can be left beside the other's 2
        raise ImportError(f"{package} is too old: {error}", name=package) from error


def _import_classes() -> dict[str, tuple[type, ...]]:
    """Return each class from all the packages that can be imported. At least one must be."""
    packages, errors = [], []
    for package in ("lightning.pytorch", "pytorch_lightning"):
        try:
            packages.append(_classes_of(package))
        except ImportError as error:
            errors.append(error)
    if not packages:
        raise errors[0]
    return {name: tuple(classes[name] for classes in packages) for name in _MODULES}


with needs_extra("lightning"):
    _CLASSES = _import_classes()

# For `isinstance`.
DUMMY_LOGGERS = _CLASSES["DummyLogger"]
MODEL_CHECKPOINTS = _CLASSES["ModelCheckpoint"]
ON_EXCEPTION_CHECKPOINTS = _CLASSES["OnExceptionCheckpoint"]

# Base classes, whose subclasses either package takes for its own.
Callback: Any = type("Callback", _CLASSES["Callback"], {"__module__": __name__})
Logger: Any = type("Logger", _CLASSES["Logger"], {"__module__": __name__})
