"""A model's graph, traced on the calling thread without leaving a mark on the model."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from sglog.errors import describe
from sglog.trouble import reason
from sglog.values.payload import Encoded
from sglog.values.text import clean


def graph_payload(model: Any, dummy_input: Any) -> Encoded:
    """The model's printed form, and its traced graph where it has one."""
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"expected a torch.nn.Module, got {describe(model)}")
    model = _unwrapped(model)
    text = clean(repr(model))
    try:
        with _undisturbed(model):
            graph = _trace(model, dummy_input)
    except Exception as error:  # many good models cannot be traced
        warning = f"could not be traced, so only its printed form is logged ({reason(error)})"
        return Encoded("graph", text, warning=warning)
    return Encoded("graph", text, data=graph, suffix=".pb")


def _unwrapped(model: torch.nn.Module) -> torch.nn.Module:
    """A forward pass through DDP is a collective, and compiled modules refuse tracing."""
    if isinstance(model, torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel):
        return _unwrapped(model.module)
    original = getattr(model, "_orig_mod", None)
    return _unwrapped(original) if isinstance(original, torch.nn.Module) else model


@contextlib.contextmanager
def _undisturbed(model: torch.nn.Module) -> Iterator[None]:
    """Run in eval mode, then put back each module's own mode and the random state."""
    modes = [(module, module.training) for module in model.modules()]
    gpus = {parameter.device.index for parameter in model.parameters() if parameter.is_cuda}
    try:
        for module, _ in modes:
            module.training = False
        with torch.random.fork_rng(sorted(gpus)), torch.no_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        for module, training in modes:
            module.training = training


def _trace(model: torch.nn.Module, dummy_input: Any) -> bytes:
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
