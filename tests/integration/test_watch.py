"""Watching a model with W&B, and with `torch.compile`, which takes seconds to load."""

import math

import pytest
import torch
from readers import events, points, wandb_axis, wandb_points
from torch import nn
from torch.optim import SGD, Adam
from watched_models import X, assert_histogram, make_model, tags, train

import sglog


def test_histograms_and_norms_reach_every_backend(wandb_server, warnings):
    model, twin = make_model(), make_model()
    with sglog.WandbLogger() as logger:
        logger.watch(model, log="all", log_freq=3)
        torch.manual_seed(1)
        train(model, 7)
    torch.manual_seed(1)
    train(twin, 3)
    twin.zero_grad()
    twin(X).square().mean().backward()
    for name, parameter in twin.named_parameters():
        assert_histogram(f"gradients/{name}", parameter.grad, step=3)
        assert_histogram(f"parameters/{name}", parameter, step=3)
    norm = nn.utils.clip_grad_norm_(twin.parameters(), math.inf).item()
    assert points("norms/gradients")[1] == (3, pytest.approx(norm))
    weights = nn.utils.parameters_to_vector(twin.parameters())
    assert points("norms/parameters")[1] == (3, pytest.approx(weights.norm().item()))
    (sent,) = wandb_server.runs
    assert wandb_axis(sent, "gradients/0.weight") == "optimizer_step"
    assert [step for step, _ in wandb_points(sent, "gradients/0.weight", "optimizer_step")] == [
        0,
        3,
        6,
    ]
    assert [event.step for event in events().Histograms("gradients/0.weight")] == [0, 3, 6]
    assert warnings() == []


def test_names(logger):
    first, second, third, criterion = (nn.Linear(4, 1) for _ in range(4))
    own = nn.ModuleDict({"module": nn.DataParallel(first)})
    logger.watch([torch.compile(nn.DataParallel(own)), second], criterion, include="*weight")
    logger.watch(third, log="parameters", idx=7, include=["bias"])
    parameters = [p for model in (first, second, third, criterion) for p in model.parameters()]
    sum(p.sum() for p in parameters).backward()
    SGD(parameters, 1).step()
    logger.flush()
    assert tags("gradients/") | tags("parameters/") == {
        "gradients/module.weight",
        "gradients/graph_1/weight",
        "gradients/criterion/weight",
        "parameters/graph_7/bias",
    }
    assert points("norms/graph_7/gradients") == [(0, math.sqrt(5))]


@pytest.mark.parametrize("watched", ["original", "compiled"])
def test_compile_with_one_whole_graph(logger, warnings, watched):
    torch.compiler.reset()
    model = nn.Sequential(nn.Linear(4, 1))
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    logger.watch(model if watched == "original" else compiled, log_freq=1, log_graph=True)
    expected = torch.autograd.grad(model[0](X).square().mean(), model[0].weight)[0]
    train(compiled, 3)
    logger.close()
    assert_histogram("gradients/0.weight", expected)
    assert "aten::linear" in {node.op for node in events().Graph().node}
    assert (len(points("norms/gradients")), warnings()) == (3, [])


def test_a_compiled_optimizer_step(logger, warnings):
    model = nn.Linear(4, 1)
    step = torch.compile(Adam(model.parameters()).step, backend="eager")
    logger.watch(model, log_freq=1)
    model(X).sum().backward()
    for _ in range(3):
        step()
    logger.close()
    assert ([step for step, _ in points("norms/gradients")], warnings()) == ([0, 1, 2], [])
