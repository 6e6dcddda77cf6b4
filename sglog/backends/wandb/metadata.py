"""Keeps secrets out of what the wandb client gathers and uploads by itself."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from sglog._util.secrets import mask, mask_command, mask_text
from sglog.backends.wandb import internals


@contextlib.contextmanager
def masked_metadata(settings: Any) -> Iterator[None]:
    """Mask the command line and the git remote, which `wandb.init(settings=settings)` sends."""
    url = settings.git_remote_url or _git_remote_url(settings)
    if url and (masked_url := mask_text(url)) != url:
        settings.git_remote_url = masked_url
    arguments, undo = mask_command(sys.argv[1:]), None
    if arguments != sys.argv[1:] and (undo := internals.replace_arguments(arguments)) is None:
        settings.x_disable_meta = settings.x_disable_machine_info = True
    try:
        yield
    finally:
        if undo is not None:
            undo()


def masked_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return `wandb.config` without its secrets. Other values, artifacts too, are not copied."""
    plain = json.loads(json.dumps(dict(config), default=repr, skipkeys=True))
    masked = dict(mask(plain))
    for key, value in config.items():
        if key in masked and repr(masked[key]) == repr(plain[key]):  # not ==, because of NaN
            masked[key] = value
    return masked


def _git_remote_url(settings: Any) -> str:
    command = ["git", "config", "--get", f"remote.{settings.git_remote}.url"]
    try:
        found = subprocess.run(command, cwd=settings.git_root, capture_output=True, timeout=5)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return os.fsdecode(found.stdout).strip()


@contextlib.contextmanager
def masked_slurm_variables() -> Iterator[None]:
    """Mask secrets such as SLURM_JWT while the client's service starts: it sends all SLURM_*."""
    variables = {name: value for name, value in os.environ.items() if name.startswith("SLURM_")}
    masked = {name: value for name, value in mask(variables).items() if value != variables[name]}
    os.environ.update(masked)
    try:
        yield
    finally:
        os.environ.update({name: variables[name] for name in masked})
