"""Which of sglog's names the pickle of a trainer's adapter holds."""

import importlib
import io
import pickle
import pickletools

import sglog
import sglog.integrations


class _WithoutLoggers(pickle.Pickler):
    """Leaves the loggers out. What their own pickles name is tested with them."""

    def persistent_id(self, value):
        return "logger" if isinstance(value, sglog.BaseLogger) else None


def _is_public(module, name):
    value = getattr(importlib.import_module(module), name, None)
    homes = [sglog, sglog.integrations]
    if module.startswith("sglog.integrations."):
        homes.append(importlib.import_module(module))
    return any(
        name in getattr(home, "__all__", ()) and getattr(home, name) is value for home in homes
    )


def pickled_names(adapter):
    """The classes and functions of sglog that the pickle names: the public ones, and the others."""
    data = io.BytesIO()
    _WithoutLoggers(data, protocol=3).dump(adapter)  # it spells out each name in one operation
    operations = pickletools.genops(data.getvalue())
    names = {tuple(text.split()) for opcode, text, _ in operations if opcode.name == "GLOBAL"}
    own = {(module, name) for module, name in names if module.partition(".")[0] == "sglog"}
    public = {(module, name) for module, name in own if _is_public(module, name)}
    return {name for _, name in public}, {name for _, name in own - public}
