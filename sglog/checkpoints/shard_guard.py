"""Refusing to save one rank's shard of a tensor as if it were the whole."""

from __future__ import annotations

import pickle
import types
from typing import Any

import torch

from sglog.values import is_instance


def refuse_shard(value: object) -> None:
    """Raise ValueError for a tensor that other ranks hold parts of, or a module with one."""
    # A sharded module can be neither copied nor pickled, so its tensors would not be reached.
    for tensor in value.parameters() if isinstance(value, torch.nn.Module) else [value]:
        if isinstance(tensor, torch.Tensor) and not _is_whole(tensor):
            raise ValueError(
                f"add_checkpoint: the state holds a {type(tensor).__name__} of shape "
                f"{tuple(tensor.shape)} that is sharded over several ranks, and only this rank's "
                "part would be saved. Call add_checkpoint(..., collective=True) on every rank, "
                "while the process group exists. For a single file, gather the state first with "
                "torch.distributed.checkpoint.state_dict.get_model_state_dict(model, options="
                "StateDictOptions(full_state_dict=True)), get_optimizer_state_dict or "
                "full_tensor()."
            )


def _is_whole(tensor: Any) -> bool:
    """Whether this rank holds all of a tensor."""
    if is_instance(tensor, "torch.distributed._shard.sharded_tensor", "ShardedTensor"):
        return len(tensor.local_shards()) == len(tensor.metadata().shards_metadata)
    if hasattr(tensor, "placements"):  # a DTensor, whose module differs between torch's versions
        return all(
            placement.is_replicate() or tensor.device_mesh.size(dim) == 1
            for dim, placement in enumerate(tensor.placements)
        )
    return True


class _CheckingPickler(pickle.Pickler):
    """Checks each object as it is pickled, which also reaches tensors inside other objects."""

    def reducer_override(self, value: object) -> Any:
        refuse_shard(value)
        return NotImplemented


CHECKING_PICKLE = types.ModuleType(pickle.__name__)
"""A `pickle_module` for `torch.save` that writes the same bytes, but refuses shards."""
vars(CHECKING_PICKLE).update(Pickler=_CheckingPickler)
