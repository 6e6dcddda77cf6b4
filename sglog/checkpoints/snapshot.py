"""Preparing a state dict for `torch.save`: as it is, or as a copy that training cannot change."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import torch

from sglog.checkpoints.shard_guard import refuse_shard
from sglog.values import is_omegaconf


def portable(state: Any) -> Any:
    """Return `state` with plain containers for OmegaConf's, so `weights_only=True` loads it."""
    return _rebuild(state, lambda leaf: leaf, {})


class Snapshots:
    """Copies states into CPU buffers that are reused, so only the latest copy is valid."""

    def __init__(self) -> None:
        self._buffers: list[torch.Tensor] = []

    def take(self, state: Any) -> Any:
        """Return a deep copy of `state`. Raises ValueError if it holds a tensor's shard."""
        # One buffer for each storage, not each tensor: tied weights and views stay shared.
        buffers: dict[tuple[torch.device, int], torch.Tensor] = {}
        others: dict[int, Any] = {}

        def copy_leaf(leaf: Any) -> Any:
            if not _is_dense(leaf):
                refuse_shard(leaf)
                return copy.deepcopy(leaf, others)
            storage = leaf.untyped_storage()
            key = (leaf.device, storage.data_ptr())
            if key not in buffers:
                source = torch.empty(0, dtype=torch.uint8, device=leaf.device).set_(storage)
                buffers[key] = self._buffer(len(buffers), source).copy_(source)
            view = torch.empty(0, dtype=leaf.dtype, device="cpu").set_(
                buffers[key].untyped_storage(), leaf.storage_offset(), leaf.shape, leaf.stride()
            )
            if isinstance(leaf, torch.nn.Parameter):
                return torch.nn.Parameter(view, leaf.requires_grad)
            return view.requires_grad_(leaf.requires_grad)

        with torch.inference_mode(False):  # a buffer made in that mode could not be reused outside
            snapshot = _rebuild(state, copy_leaf, {})
        for copied in others.values():  # deepcopy's memo, with the tensors inside other objects
            refuse_shard(copied)
        del self._buffers[len(buffers) :]
        return snapshot

    def _buffer(self, number: int, source: torch.Tensor) -> torch.Tensor:
        """Return the buffer with this number, replacing it if `source` has another size."""
        if number == len(self._buffers) or len(self._buffers[number]) != len(source):
            fresh = torch.empty_like(source, device="cpu", pin_memory=source.is_cuda)
            self._buffers[number : number + 1] = [fresh]
        return self._buffers[number]


def _is_dense(value: Any) -> bool:
    """Whether a tensor is fully described by its storage, shape and strides."""
    return (
        type(value) in (torch.Tensor, torch.nn.Parameter)
        and value.layout == torch.strided
        and not (value.is_quantized or value.is_meta or value.is_nested)
        and not (value.is_conj() or value.is_neg())
        and value.numel() > 0
    )


def _rebuild(value: Any, leaf: Callable[[Any], Any], seen: dict[int, Any]) -> Any:
    """Copy nested dicts, lists and tuples, and apply `leaf` to every other value in them."""
    if id(value) in seen:
        return seen[id(value)]
    result: Any
    if is_omegaconf(value):
        result = _plain_omegaconf(value)
    elif isinstance(value, dict | list):
        # A copy keeps the class, and the `_metadata` that `load_state_dict` reads.
        result = seen[id(value)] = copy.copy(value)
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if (rebuilt := _rebuild(item, leaf, seen)) is not item:
                result[key] = rebuilt
    elif type(value) is tuple:
        result = tuple(_rebuild(item, leaf, seen) for item in value)
    else:
        result = leaf(value)
    seen[id(value)] = result
    return result


def _plain_omegaconf(container: Any) -> Any:
    from omegaconf import OmegaConf

    try:
        return OmegaConf.to_container(container, resolve=True, enum_to_str=True)
    except Exception:  # an interpolation that cannot be resolved must not cost the checkpoint
        return OmegaConf.to_container(container, resolve=False, enum_to_str=True)
