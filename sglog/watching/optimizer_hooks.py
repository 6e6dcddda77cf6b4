"""Hooks that report every optimizer's step, at the moment when its gradients are final."""

from __future__ import annotations

import functools
import sys
import traceback
from collections.abc import Callable
from typing import Any

import torch
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_pre_hook

# Takes the optimizer, the outer optimizers whose `step` called its own, and whether GradScaler
# skipped the step.
Listener = Callable[[Optimizer, list[Optimizer], bool], None]

_OPTIMIZER_FILE = sys.modules[Optimizer.__module__].__file__
_listeners: list[Listener] = []
_undo: list[Callable[[], None]] = []
_steps_seen = 0


def add_listener(listener: Listener) -> None:
    """Call `listener` before each update by any optimizer in this process.

    The hooks are torch's global ones, so neither models nor optimizers are changed.
    """
    if not _listeners:
        _undo.append(register_optimizer_step_pre_hook(_before_step).remove)
        _undo.append(_wrap_scaler())
    _listeners.append(listener)


def remove_listener(listener: Listener) -> None:
    """Stop calling `listener`, and remove the hooks if it was the last one."""
    _listeners.remove(listener)
    while _undo and not _listeners:
        _undo.pop()()


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _notify(optimizer: Optimizer, outer: list[Optimizer], skipped: bool = False) -> None:
    for listener in list(_listeners):
        listener(optimizer, outer, skipped)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _before_step(optimizer: Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Notify the listeners now, or after the step's closure if it has one."""
    global _steps_seen
    _steps_seen += 1
    outer = _stepping_optimizers()[1:]
    closure = kwargs.get("closure", args[1] if len(args) > 1 else None)  # args[0] is the optimizer
    if not callable(closure):
        _notify(optimizer, outer)
        return None
    is_first_call = True

    def notifying_closure(*given: Any, **named: Any) -> Any:
        """Notify after the first run, when the gradients exist. L-BFGS runs it many times."""
        nonlocal is_first_call
        loss = closure(*given, **named)
        if is_first_call:
            is_first_call = False
            _notify(optimizer, outer)
        return loss

    if "closure" in kwargs:
        return args, {**kwargs, "closure": notifying_closure}
    return (args[0], notifying_closure, *args[2:]), kwargs


def _stepping_optimizers() -> list[Optimizer]:
    """Return the optimizers whose `step` is on the stack, the innermost first.

    There are several when one calls `super().step()`, or wraps another.
    """
    return [
        frame.f_locals["args"][0]
        for frame, _ in traceback.walk_stack(sys._getframe())
        if (frame.f_code.co_filename, frame.f_code.co_name) == (_OPTIMIZER_FILE, "wrapper")
        and frame.f_locals.get("args")
    ]


def _wrap_scaler() -> Callable[[], None]:
    """Wrap `GradScaler.step` to report skipped steps, and return a function that restores it.

    When GradScaler finds an overflow it never calls the optimizer, and it has no hook.
    """
    scaler: Any = torch.amp.GradScaler
    original = scaler.step

    @functools.wraps(original)
    def step(self: Any, optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
        before = _steps_seen
        result = original(self, optimizer, *args, **kwargs)
        if _steps_seen == before:
            _notify(optimizer, [], True)
        return result

    def restore() -> None:
        if scaler.step is step:
            scaler.step = original

    scaler.step = step
    return restore
