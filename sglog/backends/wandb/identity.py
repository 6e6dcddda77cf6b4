"""Decides which W&B run a run folder goes to, and what that run is called."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any

from sglog._util import LoggerError, log
from sglog._util.secrets import mask
from sglog.backends.base import RunInfo
from sglog.backends.id_file import read_ids
from sglog.backends.wandb import arguments
from sglog.backends.wandb.client import WandbClient
from sglog.backends.wandb.server import RunAddress, ServerRun, WandbServerApi
from sglog.format import layout

_LABELS = ("name", "group", "job_type", "tags", "notes")
_SUCCESSOR = "-redo"  # and a number: ends the id of a run that replaces a deleted one
_MAX_SUCCESSORS = 20


def labels(client: WandbClient, info: RunInfo, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the project, entity, name, group and so on with which to make a new W&B run.

    Arguments come first, then the client's settings and variables, then sglog's defaults.
    """
    found = {name: client.setting(name) for name in ("project", "entity", *_LABELS)}
    if client.joined is None:
        own = {"project": arguments.project(info.project_name), "name": info.experiment_name}
        for name, option in (("project", "project_name"), ("name", "experiment_name")):
            if name not in given and not (found[name] and option in info.default_names):
                found[name] = own[name]
    found["tags"] = list(found["tags"] or ())
    masked: dict[str, Any] = mask({name: value for name, value in found.items() if value})
    return masked


def warn_of_unused_names(info: RunInfo, wanted: Mapping[str, Any], kept: Mapping[str, Any]) -> None:
    """Warn if the variables name another run than the one that this folder continues.

    Jobs that differ only in those variables share the default folder, and so one run.
    """
    unused = [
        f"{variable}={wanted[label]}"
        for label, variable in (("project", "WANDB_PROJECT"), ("name", "WANDB_NAME"))
        if label in wanted and kept.get(label) != wanted[label] == os.environ.get(variable)
    ]
    if unused:
        message = (
            "sglog: %s continues the W&B run %r in project %r, in spite of %s. For a separate "
            "run, pass another experiment_name."
        )
        log.warning(message, info.folder, kept.get("name"), kept.get("project"), " ".join(unused))


def choose_address(
    client: WandbClient, info: RunInfo, given: Mapping[str, Any], new_run: Mapping[str, Any]
) -> RunAddress:
    """Return the run that the arguments or the folder name. A continued one keeps its project."""
    settings, earlier = client.settings, info.earlier_options
    if settings.sweep_id and settings.run_id and settings.project:  # these override any argument
        return RunAddress(settings.entity, settings.project, settings.run_id)
    ids = read_ids(info.folder, layout.WANDB_ID_PREFIX)
    stored = earlier.get("id") if earlier.get("id") in ids else next(iter(ids), None)
    rewound = settings.resume_from and settings.resume_from.run
    run_id = given.get("id") or rewound or stored or client.id_from_environment() or info.id
    is_continued = _stem(str(earlier.get("id"))) == _stem(run_id)
    place = {**(earlier if is_continued and earlier.get("project") else new_run), **given}
    project = place.get("project") or arguments.project(info.project_name)
    return RunAddress(place.get("entity"), project, run_id)


def _stem(run_id: str) -> str:
    return re.sub(rf"{_SUCCESSOR}\d+$", "", run_id)


def claim(server: WandbServerApi, address: RunAddress) -> tuple[RunAddress, ServerRun | None]:
    """Create the run that the server lacks. If it was deleted, find or create its successor.

    A successor's id follows from the deleted one, so a job that is given that id finds it again.
    """
    if server.claim(address):
        return address, None
    for number in range(1, _MAX_SUCCESSORS + 1):
        successor = address._replace(id=f"{_stem(address.id)}{_SUCCESSOR}{number}")
        if (remote := server.run(successor)) is not None:
            return remote.address, remote
        if server.claim(successor):
            break
    else:
        raise LoggerError(f"W&B refuses the id {address.id} and every one made from it")
    message = "sglog: the W&B run %s was deleted, so the whole history goes to a new run, %s."
    log.warning(message, address.id, successor.id)
    return successor, None


def naming_arguments(
    remote: ServerRun | None,
    new_run: Mapping[str, Any],
    given: Mapping[str, Any],
    earlier: Mapping[str, Any],
) -> dict[str, Any]:
    """Return the labels for `wandb.init`.

    A run that exists keeps its labels, unless an argument has changed since the last launch.
    """
    if remote is None:
        return {name: given.get(name, new_run.get(name)) for name in _LABELS}
    changed = {name: value for name, value in given.items() if earlier.get(name) != value}
    return {**dict.fromkeys(_LABELS), "name": remote.name} | {
        name: changed[name] for name in _LABELS if name in changed
    }
