"""Choosing the device on which a collective can run."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import torch
    from torch.distributed import ProcessGroup


def served_device(preferred: torch.device, group: ProcessGroup | None = None) -> torch.device:
    """Return `preferred` if the process group has a backend for it, else a device that has one.

    The backend's name does not tell: a group made without one is "undefined", and since torch 2.6
    serves only the machine's accelerator.
    """
    import torch
    import torch.distributed as dist

    config = dist.get_backend_config(group)  # such as "cpu:gloo,cuda:nccl"
    served = [pair.partition(":")[0] for pair in config.split(",")]
    if preferred.type in served:
        return preferred
    if "cpu" in served:
        return torch.device("cpu")
    # A group can be bound to a device that is not the current one.
    bound_to = group or dist.group.WORLD
    return (bound_to and bound_to.bound_device_id) or torch.device(served[0])
