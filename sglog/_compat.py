"""The names that earlier releases wrote into pickles, and where each of them is now.

A pickle names a class by its module, so that module must stay importable. Nothing else in sglog
may use the old names.
"""

from __future__ import annotations

import pkgutil
import sys
import types
from collections.abc import Callable
from typing import Any

from sglog.distributed import RankGate

# By old module and old name: the new place, as `pkgutil.resolve_name` takes it.
_MOVED: dict[str, dict[str, str]] = {
    "sglog.errors": {
        "LoggerError": "sglog:LoggerError",
        "MissingFileError": "sglog._util:MissingFileError",
    },
    "sglog.integrations._checkpoints": {
        "CheckpointFollower": "sglog.integrations:CheckpointFollower",
        "_Followed": "sglog._compat:_Attributes",  # its follower discards it
    },
    "sglog.metrics_callback": {"MetricsCallback": "sglog:MetricsCallback"},
    "sglog.options": {
        "Options": "sglog._compat:_Attributes",
        "_DefaultName": "sglog.session.options:_DefaultName",
    },
    "sglog.ranks": {
        "Gate": "sglog.distributed:RankGate",
        "multi_process_safe": "sglog:multi_process_safe",
    },
    "sglog.records": {"Position": "sglog.format:Position", "Record": "sglog:Record"},
    "sglog.reduce": {"reduce_metrics": "sglog:reduce_metrics"},
    "sglog.run": {},
    "sglog.run.atomic": {"copy": "sglog._util.atomic:copy"},
    "sglog.run.trainer_checkpoints": {
        "Entry": "sglog.checkpoints.trainer_checkpoints:Entry",
        "link": "sglog.checkpoints.trainer_checkpoints:link",
    },
    "sglog.session.handle": {
        "FirstLaunch": "sglog._compat:_Attributes",
        "Handle": "sglog._compat:_Attributes",
    },
    "sglog.trouble": {"Trouble": "sglog._util:ErrorReporter"},
}

# By a module that still exists and an old name in it: the new name.
_RENAMED: dict[str, dict[str, str]] = {
    "sglog.integrations.catalyst": {"_MediaLogger": "MediaLogger"},
    "sglog.integrations.chemtrain": {
        "_DataParallelTask": "DataParallelTask",
        "_DifftreTask": "DifftreTask",
        "_StatePointCheck": "StatePointCheck",
    },
    "sglog.integrations.super_gradients": {"_ReportInterruption": "InterruptionReporter"},
}


class _MovedModule(types.ModuleType):
    """Stands in for a module that is gone. It imports a name only when that is asked for."""

    def __getattr__(self, name: str) -> Any:
        if name not in _MOVED[self.__name__]:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return pkgutil.resolve_name(_MOVED[self.__name__][name])


def register_moved_modules() -> None:
    """Make the old modules importable. `pickle` imports `sglog` before it looks for one."""
    for name in _MOVED:
        sys.modules[name] = _MovedModule(name)


class _Attributes(types.SimpleNamespace):
    """Takes the attributes of an old private class, for `upgrade_logger` to read."""


def is_version_1_logger(attributes: dict[str, Any]) -> bool:
    """Whether a logger's attributes come from a pickle of the first release."""
    return isinstance(attributes.get("_handle"), _Attributes)


def upgrade_logger(attributes: dict[str, Any]) -> Any:
    """Take version 1's private objects out of a logger's attributes, and return today's state."""
    handle = vars(attributes.pop("_handle"))
    options = {"default_names": (), **vars(handle["_options"])}
    gate = handle.get("gate") or RankGate(options["main_rank"])
    first = handle["_first"]
    return {
        "options": {**options, "folder": str(options["folder"])},
        "run_id": handle["_run_id"],
        "rank": gate.__getstate__(),
        "first_launch": first
        and {
            "backends": first.further,
            "training_params": first.config and first.config.value,
            "created_ns": vars(first).get("created_ns"),
        },
    }


def renamed_in(module: str) -> Callable[[str], object]:
    """Return a `__getattr__` for `module` that finds its renamed classes by their old names."""

    def find(name: str) -> object:
        if name not in _RENAMED[module]:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return getattr(sys.modules[module], _RENAMED[module][name])

    return find


def upgrade_adapter(state: dict[str, Any]) -> dict[str, Any]:
    """Turn the attributes of a trainer's adapter from the first release into today's."""
    renamed = {"_logger": "logger"}
    kept = (name for name in state if name not in ("_gate", "_trouble"))
    return {renamed.get(name, name): state[name] for name in kept}


def upgrade_catalyst_media_logger(state: dict[str, Any]) -> dict[str, Any]:
    """Do the same for Catalyst's `MediaLogger`, which held a method of its callback."""
    kept = (name for name in state if name not in ("_logger", "_gate", "_trouble", "_step"))
    return {**{name: state[name] for name in kept}, "_callback": state["_step"].__self__}


def upgrade_checkpoint_follower(state: dict[str, Any]) -> dict[str, Any]:
    """Turn the attributes of a `CheckpointFollower` from the first release into today's state."""
    link = pkgutil.resolve_name(_MOVED["sglog.run.trainer_checkpoints"]["link"])
    is_copying = state["_bring_in"] is not link
    return {"logger": state["_logger"], "folder": state["_folder"], "copy": is_copying}
