"""Finding this process's rank in a distributed job, and running code on the main rank only."""

from __future__ import annotations

import functools
import os
import platform
import sys
import uuid
import weakref
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from sglog.distributed.launchers import env_int, launch_rank

P = ParamSpec("P")
R = TypeVar("R")

EVERY_RANK = -1
"""As a gate's main rank, it lets every process write, as torch's `SummaryWriter` does."""
_COLLECTIVE_METHODS = ("add_checkpoint", "download_remote_ckpt")


def global_rank() -> int:
    """Return this process's rank in the whole job, or 0 outside of one."""
    rank = _certain_rank()
    return launch_rank().rank if rank is None else rank


def task_variable() -> str | None:
    """Return the name of the variable that gives the rank, if it may just number unrelated tasks.

    That is so for srun's and mpirun's variables. For any other source of the rank, return None.
    """
    return launch_rank().task_variable if _certain_rank() is None else None


def _certain_rank() -> int | None:
    """Return the rank from SGLOG_RANK, the process group or XLA. Returns None if none has one."""
    if text := os.environ.get("SGLOG_RANK", "").strip():
        if not text.isdecimal():
            raise ValueError(f"SGLOG_RANK must be a whole number from 0 up, got {text!r}")
        return int(text)
    if has_process_group():
        return int(sys.modules["torch.distributed"].get_rank())
    xla = sys.modules.get("torch_xla")
    # A worker of XLA's own launcher. Asking a runtime that has not started would claim a TPU.
    is_worker = env_int("PJRT_LOCAL_PROCESS_RANK") is not None
    if xla and is_worker and xla._XLAC._xla_runtime_is_initialized():
        return int(xla.runtime.global_ordinal())
    return None


def has_process_group() -> bool:
    """Return whether `torch.distributed` is initialised, without importing torch."""
    distributed = sys.modules.get("torch.distributed")
    return bool(distributed and distributed.is_available() and distributed.is_initialized())


def has_had_process_group() -> bool:
    """Return whether this process is or ever was in a process group.

    torch has no public record of a destroyed group, but never clears the name of its backend.
    """
    c10d = sys.modules.get("torch.distributed.distributed_c10d")
    return c10d is not None and vars(c10d).get("_backend") is not None


class RankGate:
    """Decides whether this process is a logger's main rank, the one that writes.

    The process that creates the gate reads its rank once, and the gate is then "settled". In a
    forked child or an unpickled copy it is unsettled, and works the rank out at each call until the
    process joins a process group.

    A child such as a DataLoader worker has its parent's rank, which no variable may show, until a
    process group or a launcher gives it another. Any other process goes by its own rank.
    """

    def __init__(self, main_rank: int) -> None:
        self.main_rank, self._rank = main_rank, global_rank()
        self._is_settled = True
        self._variables: object = None
        """While unsettled, `_rank` holds as long as `_rank_variables` returns this."""
        self._observer: Callable[[], bool] | None = None
        self.is_open: bool | None = main_rank in (self._rank, EVERY_RANK)
        """The cached result of `is_main`, for hot paths. When it is None, call `is_main`."""
        _unsettled_by_fork().add(self)

    def __getstate__(self) -> dict[str, Any]:
        return {
            "_main_rank": self.main_rank,
            "_rank": self._current_rank(),
            "variables": _rank_variables(),
            "is_settled": self._is_settled,
            "process": (platform.node(), os.getpid(), _process_token(os.getpid())),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.main_rank, self._rank = state["_main_rank"], state["_rank"]
        host, pid, token = state.get("process", (None, 0, None))  # the first format has none
        is_own = token == _process_token(os.getpid())
        is_heir = is_own or (host == platform.node() and _descends_from(pid))
        self._variables = state["variables"] if is_heir else None
        self._is_settled = is_own and state["is_settled"] and self._variables == _rank_variables()
        self._observer = self.is_open = None
        self.is_main()  # now, because a process group may be gone by the first call
        _unsettled_by_fork().add(self)

    def _current_rank(self) -> int:
        if self._is_settled:
            return self._rank
        if (rank := _certain_rank()) is not None:
            return rank
        return self._rank if self._variables == _rank_variables() else launch_rank().rank

    def is_main(self) -> bool:
        """Return whether this process is the main rank, and call the observer if there is one."""
        rank = self._current_rank()
        if not self._is_settled and has_process_group():
            self._rank, self._is_settled = rank, True
        if (observer := self._observer) is not None and not observer():
            self._observer = None
        is_main = self.main_rank in (rank, EVERY_RANK)
        if self._is_settled and self._observer is None:
            self.is_open = is_main
        return is_main

    def observe(self, observer: Callable[[], bool]) -> None:
        """Call `observer` at each logging call of this process, until it returns False."""
        self._observer, self.is_open = observer, None

    def _unsettle(self) -> None:
        """Drop the cached answer in a newly forked child, which may become a rank of its own."""
        if self._is_settled:
            self._variables = _rank_variables()
        self._is_settled, self._observer, self.is_open = False, None, None


def _rank_variables() -> tuple[int | None, ...]:
    """Return the ranks that the environment states. They change if a child gets its own rank."""
    return env_int("SGLOG_RANK"), env_int("RANK"), launch_rank().rank


@functools.cache
def _process_token(pid: int) -> str:
    """Return a random id for this process. Its PID is not enough, as containers repeat PIDs."""
    return uuid.uuid4().hex


def _descends_from(pid: int) -> bool:
    import psutil

    try:
        return any(ancestor.pid == pid for ancestor in psutil.Process().parents())
    except psutil.Error:  # the system hides other processes
        return pid == os.getppid()


@functools.cache
def _unsettled_by_fork() -> weakref.WeakSet[RankGate]:
    """Return the set of gates to unsettle after a fork. The first call registers the fork hook."""
    gates: weakref.WeakSet[RankGate] = weakref.WeakSet()

    def unsettle() -> None:
        for gate in gates:
            gate._unsettle()

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=unsettle)
    return gates


class RankGated:
    """Base class of objects whose `multi_process_safe` methods follow a logger's `main_rank`."""

    _gate: RankGate

    def _on_main_rank(self) -> bool:
        return self._gate.is_main()


def multi_process_safe(function: Callable[P, R]) -> Callable[P, R | None]:
    """Decorate a function so that it runs only on the main rank of a distributed job.

    On a logger's method, the main rank is that logger's `main_rank`. Elsewhere it is rank 0, looked
    up at each call. Outside a distributed job, a process is rank 0. The ranks do not wait for each
    other, so the function must not contain a collective such as `all_reduce`. The exception is a
    logger's `add_checkpoint` or `download_remote_ckpt`, or an override of one: called with
    `collective=True`, it runs on every rank.

    Args:
        function: Any function or method.

    Returns:
        A function with the same arguments. On the main rank it returns what `function` returns.
        On the others it returns None at once.

    Example:
        ```python
        @sglog.multi_process_safe
        def save_report(path):
            path.write_text("done")
        ```
    """
    # A callable object or a partial has no name.
    can_be_collective = getattr(function, "__name__", None) in _COLLECTIVE_METHODS

    @functools.wraps(function)
    def on_main_rank(*args: P.args, **kwargs: P.kwargs) -> R | None:
        if args and isinstance(first := args[0], RankGated):
            if (is_main := first._gate.is_open) is None:
                is_main = first._gate.is_main()
            if not is_main and can_be_collective and kwargs.get("collective"):
                return function(*args, **kwargs)
        else:
            is_main = global_rank() == 0
        return function(*args, **kwargs) if is_main else None

    return on_main_rank
