"""Which process of a distributed job this is."""

from __future__ import annotations

import functools
import os
import sys
import weakref
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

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


class Gate:
    """Whether this process is a logger's main rank. Forks and copies find out for themselves."""

    def __init__(self, main_rank: int) -> None:
        self._main_rank, self._rank = main_rank, global_rank()
        self.is_open: bool | None = self._rank == main_rank
        """None while the rank can still change, as in a child that has no process group yet."""
        _unsettled_by_fork().add(self)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_rank": self._current_rank(), "pid": os.getpid()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.pop("pid") != os.getpid():
            state["is_open"] = None
        vars(self).update(state)
        _unsettled_by_fork().add(self)

    def _current_rank(self) -> int:
        return (global_rank() or self._rank) if self.is_open is None else self._rank

    def ask(self) -> bool:
        rank = self._current_rank()
        if self.is_open is None and has_process_group():
            self._rank, self.is_open = rank, rank == self._main_rank
        return rank == self._main_rank


@functools.cache
def _unsettled_by_fork() -> weakref.WeakSet[Gate]:
    gates: weakref.WeakSet[Gate] = weakref.WeakSet()

    def unsettle() -> None:
        for gate in gates:
            gate.is_open = None

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=unsettle)
    return gates


class Gated:
    """An object whose `multi_process_safe` methods follow a logger's main rank."""

    _gate: Gate

    def _on_main_rank(self) -> bool:
        return self._gate.ask()


def multi_process_safe(function: Callable[P, R]) -> Callable[P, R | None]:
    """Run `function` on the main rank only; on the others, return None at once.

    On a logger's method the main rank is that logger's `main_rank`. Elsewhere it is 0.
    """

    @functools.wraps(function)
    def on_main_rank(*args: P.args, **kwargs: P.kwargs) -> R | None:
        if args and isinstance(first := args[0], Gated):
            if (is_main := first._gate.is_open) is None:
                is_main = first._gate.ask()
        else:
            is_main = global_rank() == 0
        return function(*args, **kwargs) if is_main else None

    return on_main_rank
