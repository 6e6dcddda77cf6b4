"""Catching the inputs of a model's next forward pass, to trace it with."""

from __future__ import annotations

import inspect
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from sglog.values.tensors import unwrapped


class InputCatcher:
    """A forward pre-hook that keeps a copy of the inputs of the next forward pass.

    It only copies, which `torch.compile` can follow. Tracing waits until the pass is over.
    """

    def __init__(self, is_armed: bool = True) -> None:
        self.is_armed = is_armed
        self.caught: Any = None  # (args, kwargs), once the model has been called

    def __call__(self, module: torch.nn.Module, args: object, kwargs: object) -> None:
        if self.is_armed:
            self.is_armed = False
            self.caught = tree_map_only(torch.Tensor, lambda t: t.detach().clone(), (args, kwargs))

    def __reduce__(self) -> tuple[Any, ...]:
        return InputCatcher, (False,)  # a copy of the model is not watched

    def example_input(self, model: torch.nn.Module) -> object:
        """Return the caught inputs for tracing: a tuple, or a dict by name if any was a keyword."""
        args, kwargs = self.caught
        if not kwargs:
            return args
        names = inspect.signature(unwrapped(model).forward).parameters
        named = {**dict(zip(names, args, strict=False)), **kwargs}
        return {name: value for name, value in named.items() if value is not None}
