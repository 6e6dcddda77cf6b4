"""The graph kind: tracing a model into TensorBoard's GraphDef, without changing the model."""

from __future__ import annotations

import collections
import contextlib
import copy
import random
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from sglog._util import clean_text, describe_error, describe_value
from sglog.values.payload import Encoded
from sglog.values.tensors import communicates, unwrapped


def graph_payload(model: object, dummy_input: object) -> Encoded:
    """Return a model's printed form and its graph, traced on the calling thread.

    If the model cannot be traced with `dummy_input`, the payload has the printed form and a
    warning.
    """
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"expected a torch.nn.Module, got {describe_value(model)}")
    model = unwrapped(model)  # a pass through DDP is a collective, and compiled modules refuse
    text = clean_text(repr(model))
    try:
        if communicates(model):
            raise ValueError("a forward pass would need every rank")
        with _preserving_state(model):
            graph = _trace(model, dummy_input)
    except Exception as error:  # many good models cannot be traced
        warning = (
            f"could not be traced, so only its printed form is logged ({describe_error(error)})"
        )
        return Encoded("graph", text, warnings={"trace": warning})
    return Encoded("graph", text, data=graph, suffix=".pb")


@contextlib.contextmanager
def _preserving_state(model: torch.nn.Module) -> Iterator[None]:
    """Run a block in eval mode on copies of buffers and attributes, then restore random states."""
    attributes = [(module, dict(vars(module))) for module in model.modules()]
    base_attributes = vars(torch.nn.Module()).keys()
    gpus = {parameter.device.index for parameter in model.parameters() if parameter.is_cuda}
    with contextlib.ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        # Else autocast would keep weights that were cast without grad, and training would use them.
        stack.callback(torch.set_autocast_cache_enabled, torch.is_autocast_cache_enabled())
        torch.set_autocast_cache_enabled(False)
        for module, before in attributes:
            if isinstance(module, torch.jit.ScriptModule):  # its state is not in its attributes
                stack.callback(setattr, module, "training", module.training)
                module.training = False
                continue
            stack.callback(vars(module).update, before)
            stack.callback(vars(module).clear)
            own = {
                key: _scratch_copy(item)
                for key, item in before.items()
                if key not in base_attributes
            }
            buffers = {key: _scratch_copy(item) for key, item in module._buffers.items()}
            vars(module).update(own, training=False, _buffers=buffers)
        with torch.random.fork_rng(sorted(gpus)), torch.no_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield


def _scratch_copy(value: object) -> object:
    """Return a copy of a value that a forward pass may change in place, and any other as it is."""
    if isinstance(value, torch.Generator):
        return torch.Generator(value.device).set_state(value.get_state())
    if isinstance(value, torch.Tensor) and not isinstance(value, torch.nn.Parameter):
        return value.detach().clone()
    kinds = (list, dict, set, collections.deque)
    if isinstance(value, random.Random | np.random.RandomState | np.random.Generator):
        return copy.deepcopy(value)
    return copy.copy(value) if isinstance(value, kinds) else value


def _trace(model: torch.nn.Module, dummy_input: object) -> bytes:
    """Return the serialised GraphDef. A mapping is tried as one argument, then as keywords."""
    from tensorboard.compat.proto.graph_pb2 import GraphDef
    from torch.utils.tensorboard._pytorch_graph import parse

    trace: Any = torch.jit.trace
    try:
        traced = trace(model, dummy_input, strict=False, check_trace=False)
    except Exception:
        if not isinstance(dummy_input, Mapping):
            raise
        named = dict(dummy_input)
        traced = trace(model, example_kwarg_inputs=named, strict=False, check_trace=False)
    graph = traced.graph
    torch._C._jit_pass_inline(graph)
    nodes = parse(graph, traced, dummy_input)  # type: ignore[no-untyped-call]
    return bytes(GraphDef(node=nodes, versions={"producer": 22}).SerializeToString())
