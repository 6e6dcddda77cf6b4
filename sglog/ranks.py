"""Which process of a distributed job this is."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


def global_rank() -> int:
    """This process's rank in the whole job; 0 outside of one."""
    if (rank := _variable("SGLOG_RANK")) is not None:
        return rank
    if has_process_group():
        return int(sys.modules["torch.distributed"].get_rank())
    if (rank := _variable("RANK")) is not None:
        return rank
    # sbatch sets SLURM_PROCID=0 for the batch script, and whatever that launches inherits it,
    # so a zero gives way to the variables below.
    if rank := _variable("SLURM_PROCID"):
        return rank
    for name in ("OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"):
        if (rank := _variable(name)) is not None:
            return rank
    if _variable("SLURM_PROCID") == 0 and _variable("SLURM_STEP_ID") is not None:
        return 0
    node, local = _variable("NODE_RANK") or 0, _variable("LOCAL_RANK") or 0
    # Without the size of a node, only the first node's ranks can be told apart.
    return node * (_variable("LOCAL_WORLD_SIZE") or 1_000_000) + local


def has_process_group() -> bool:
    distributed = sys.modules.get("torch.distributed")
    return bool(distributed and distributed.is_available() and distributed.is_initialized())


def _variable(name: str) -> int | None:
    text = os.environ.get(name, "").strip()
    if text.isdecimal():
        return int(text)
    if text and name == "SGLOG_RANK":
        raise ValueError(f"SGLOG_RANK must be a whole number from 0 up, got {text!r}")
    return None  # launchers write -1 for "not distributed"


def multi_process_safe(function: Callable[P, R]) -> Callable[P, R | None]:
    """Run `function` on the main rank only; on the others, return None at once.

    On a logger's method the main rank is that logger's `main_rank`. Elsewhere it is 0.
    """

    @functools.wraps(function)
    def on_main_rank(*args: P.args, **kwargs: P.kwargs) -> R | None:
        is_main = getattr(type(args[0]), "_on_main_rank", None) if args else None
        if is_main(args[0]) if is_main else global_rank() == 0:
            return function(*args, **kwargs)
        return None

    return on_main_rank
