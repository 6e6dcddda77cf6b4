"""The public names, signatures and flags of the sglog that is imported, as plain data.

Run with a release on the path, it prints that release's `interface.jsonl`.
"""

import argparse
import importlib
import inspect
import json

MODULES = ("sglog", "sglog.reading", "sglog.testing")
COMMANDS = ("ls", "show", "plot", "export", "sync")


def parameters(value):
    """Name, kind and default of each. None for what cannot be called."""
    if not callable(value) or (inspect.isclass(value) and issubclass(value, Exception)):
        return None
    items = inspect.signature(value).parameters.values()
    return [[item.name, item.kind.name, _default(item)] for item in items]


def _default(parameter):
    if parameter.default is parameter.empty:
        return None
    return "a function" if inspect.isfunction(parameter.default) else repr(parameter.default)


def _members(cls):
    own = [base for base in cls.__mro__ if base.__module__.startswith("sglog")]
    return sorted({name for base in own for name in vars(base) if not name.startswith("_")})


def signatures():
    found = {}
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            found[path] = parameters(value)
            if inspect.isclass(value):
                found |= {f"{path}.{m}": parameters(getattr(value, m)) for m in _members(value)}
    return found


def flags():
    """For each command and flag: how many words it takes, and its choices."""
    from sglog.cli import _parser

    actions = _parser(COMMANDS)._actions
    (commands,) = (item for item in actions if isinstance(item, argparse._SubParsersAction))
    return {
        f"{name} {flag}": [action.nargs, sorted(action.choices or ())]
        for name, parser in commands.choices.items()
        for action in parser._actions
        for flag in action.option_strings or [action.dest]
    }


if __name__ == "__main__":
    for table in (signatures, flags):
        for name, value in table().items():
            print(json.dumps([table.__name__, name, value]))
