"""A logger as versioned plain data, for pickles and copies.

Loggers get pickled into checkpoints that are loaded years later, so the state names no private
class of sglog's. Version 1 did, and `sglog._compat` upgrades it.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable, Sequence
from typing import Any, TypedDict

from sglog import _compat
from sglog._util import LoggerError, log
from sglog.backends import Backend
from sglog.backends.webhook import without_url
from sglog.distributed import RankGate
from sglog.loggers import registry
from sglog.session import FirstLaunch, SessionRef, with_defaults
from sglog.storage import WithheldOptions
from sglog.version import __version__

VERSION = 2
STATE_KEY = "_sglog"

# A user's own backend is pickled as it is. A built-in one is its config key and its state.
PackedBackend = Backend | tuple[str, dict[str, Any]]


class _FirstLaunchState(TypedDict):
    """What a copy needs to open a run that has not been opened yet."""

    backends: list[PackedBackend]
    training_params: dict[str, Any] | None
    created_ns: int | None


class _State(TypedDict):
    """A logger's pickled state, which is stored under `STATE_KEY`."""

    version: int
    options: dict[str, Any]
    run_id: str
    rank: dict[str, Any]
    first_launch: _FirstLaunchState | None
    """None once the run has been opened."""


def pack(reduced: Any) -> Any:
    """Return what `__reduce_ex__` gave, with plain data in place of the logger's live parts.

    The logger's attributes are looked for at any depth, since a subclass may wrap them.
    """
    if type(reduced) in (tuple, list):
        return type(reduced)(map(pack, reduced))
    if type(reduced) is not dict:
        return reduced
    if not isinstance(reduced.get("_session_ref"), SessionRef):
        return {key: pack(value) for key, value in reduced.items()}
    attributes = dict(reduced)
    attributes.pop("_gate", None)
    attributes[STATE_KEY] = _to_state(attributes.pop("_session_ref"))
    if isinstance(backend := attributes.get("_new_backend"), Backend):  # see ServiceLogger
        attributes["_new_backend"] = _pack_backend(backend)
    return attributes


def _to_state(ref: SessionRef) -> _State:
    """Describe the run that a logger stands for, without anything that is bound to a process."""
    first: _FirstLaunchState | None = None
    if (launch := ref.first_launch) is not None:
        first = {
            "backends": [_pack_backend(item) for item in launch.backends if _can_be_pickled(item)],
            "training_params": launch.training_params,
            "created_ns": launch.created_ns,
        }
    return {
        "version": VERSION,
        "options": {
            **ref.options,
            "storage_options": _without_secrets(ref.options["storage_options"]),
            "alert_webhook": without_url(ref.options["alert_webhook"]),
        },
        "run_id": ref.run_id,
        "rank": ref.gate.__getstate__(),
        "first_launch": first,
    }


def _without_secrets(given: object) -> dict[str, Any] | None:
    """Return what a pickle holds for `storage_options`: an empty dict if there were any."""
    return {} if given or isinstance(given, WithheldOptions) else None


def can_unpack(attributes: dict[str, Any]) -> bool:
    """Whether a logger's attributes hold a pickled state, of a version that this release reads."""
    if STATE_KEY in attributes:
        return bool(attributes[STATE_KEY]["version"] <= VERSION)
    return _compat.is_version_1_logger(attributes)


def unpack(
    attributes: dict[str, Any], create_backends: Callable[[], Sequence[Backend]]
) -> SessionRef:
    """Take the state out of an unpickled logger's attributes, and rebuild its way to the run."""
    if not can_unpack(attributes):
        if STATE_KEY not in attributes:
            raise AttributeError("this logger has not called BaseLogger.__init__ yet")
        raise LoggerError(
            f"this logger was pickled with state version {attributes[STATE_KEY]['version']}, and "
            f"sglog {__version__} reads up to {VERSION}. Upgrade sglog."
        )
    state: _State = attributes.pop(STATE_KEY, None) or _compat.upgrade_logger(attributes)
    options = with_defaults(state["options"])
    if options["storage_options"] is not None:
        options["storage_options"] = WithheldOptions()
    gate = RankGate.__new__(RankGate)
    gate.__setstate__(state["rank"])
    launch = None
    if (first := state["first_launch"]) is not None:
        backends = list(map(unpack_backend, first["backends"]))
        launch = FirstLaunch(
            create_backends, backends, first["training_params"], first["created_ns"]
        )
    return SessionRef(options, gate, launch, registry.recorded_backends, state["run_id"])


def _pack_backend(backend: Backend) -> PackedBackend:
    """Return a built-in backend as plain data without secrets, and any other unchanged."""
    if not type(backend).__module__.startswith("sglog."):
        return backend
    return backend.name, backend.__getstate__()  # type: ignore[attr-defined,return-value,unused-ignore]


def unpack_backend(packed: PackedBackend) -> Backend:
    """Rebuild a built-in backend from its key and its state. Any other is returned as it is."""
    if isinstance(packed, Backend):
        return packed
    key, state = packed
    backend: Backend = object.__new__(registry.backend_class(key))  # type: ignore[arg-type]
    backend.__setstate__(state)  # type: ignore[attr-defined]
    return backend


def _can_be_pickled(backend: Backend) -> bool:
    try:
        return bool(pickle.dumps(backend))
    except Exception:  # a user's backend can hold anything, and must not cost the checkpoint
        log.warning("sglog: %s cannot be pickled, so the logger's copy lacks it", backend.name)
        return False
