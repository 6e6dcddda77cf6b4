"""Inspecting a model through wrappers such as DDP, FSDP and `torch.compile`."""

from __future__ import annotations

import torch
from torch import nn

from sglog.values.foreign import is_instance

_PARALLEL = (nn.DataParallel, nn.parallel.DistributedDataParallel)
_WRAPPER_ATTRIBUTES = ("_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module")


def unwrapped(model: nn.Module) -> nn.Module:
    """Return the model inside any DataParallel, DDP and `torch.compile` wrappers."""
    inner = model.module if isinstance(model, _PARALLEL) else getattr(model, "_orig_mod", None)
    return unwrapped(inner) if isinstance(inner, nn.Module) else model


def named_parameters(model: nn.Module) -> dict[str, torch.Tensor]:
    """Return a model's initialised parameters by name, without the prefixes that wrappers add.

    A layer that its author called `module` keeps that name.
    """
    modules = dict(model.named_modules(remove_duplicate=False))
    named: dict[str, torch.Tensor] = {}
    for name, parameter in model.named_parameters():
        parts = name.split(".")
        own = (
            part
            for depth, part in enumerate(parts)
            if part not in _WRAPPER_ATTRIBUTES
            and not isinstance(modules.get(".".join(parts[:depth])), _PARALLEL)
        )
        if not nn.parameter.is_lazy(parameter):
            named[".".join(own)] = parameter
    return named


def is_sharded(tensor: torch.Tensor) -> bool:
    """Return whether `tensor` is a DTensor that is not replicated in full on every rank."""
    return not all(placement.is_replicate() for placement in getattr(tensor, "placements", ()))


def has_flat_shards(model: nn.Module) -> bool:
    """Return whether the model uses FSDP1, whose shards look like ordinary tensors."""
    fsdp = ("torch.distributed.fsdp", "FullyShardedDataParallel")
    return any(is_instance(module, *fsdp) for module in model.modules())


def communicates(model: nn.Module) -> bool:
    """Return whether a forward pass on one rank alone would wait for the others."""
    return (
        has_flat_shards(model)
        or any(hasattr(parameter, "placements") for parameter in model.parameters())
        or any(
            isinstance(module, nn.parallel.DistributedDataParallel) or hasattr(module, "unshard")
            for module in model.modules()
        )
    )
