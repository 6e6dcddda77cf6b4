"""Which calls of an optimizer count as a step, and which gradients belong to it."""

import math

import pytest
import torch
from readers import points, records
from torch import nn
from torch.optim import SGD, Adam
from watched_models import assert_histogram, make_model, train

import sglog


def fused_adam(parameters):
    return Adam(parameters, fused=True)


@pytest.mark.parametrize("make_optimizer", [Adam, fused_adam])
@pytest.mark.parametrize("clip", [False, True])
def test_gradients_are_accumulated_unscaled_and_clipped(logger, make_optimizer, clip):
    model, scaler = nn.Linear(1, 1, bias=False), torch.amp.GradScaler("cpu")
    optimizer = make_optimizer(model.parameters())
    logger.watch(model, log_freq=1)
    for _ in range(4):
        scaler.scale(model(torch.ones(1)).sum()).backward()
    if clip:
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_value_(model.parameters(), 3)
    scaler.step(optimizer)
    logger.flush()
    assert records(tag="gradients/weight")[0]["value"]["max"] == (3 if clip else 4)
    assert points("norms/gradients") == [(0, 3 if clip else 4)]


@pytest.mark.parametrize("make_optimizer", [Adam, fused_adam])
def test_a_step_that_the_scaler_skips_warns_once_and_does_not_count(
    logger, warnings, make_optimizer
):
    model, scaler = nn.Linear(1, 1), torch.amp.GradScaler("cpu")
    optimizer = make_optimizer(model.parameters())
    logger.watch(model, log_freq=1)
    for value in (1, math.inf, math.inf, 1):
        optimizer.zero_grad()
        scaler.scale(model(torch.tensor([float(value)])).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
    logger.close()
    assert points("norms/gradients") == [(0, math.sqrt(2)), (1, math.sqrt(2))]
    (warning,) = warnings()
    assert "gradient of weight is not finite at step 1. GradScaler skipped" in warning
    assert sglog.read_run(logger.local_dir()).alerts == []


def test_a_bad_gradient_after_a_skipped_step_is_an_alert(logger):
    model, scaler = nn.Linear(1, 1, bias=False), torch.amp.GradScaler("cpu")
    optimizer = Adam(model.parameters())
    logger.watch(model)
    scaler.scale(model(torch.tensor([math.inf])).sum()).backward()
    scaler.step(optimizer)
    optimizer.step()
    logger.close()
    (alert,) = sglog.read_run(logger.local_dir()).alerts
    assert alert.title == "the gradient of weight is not finite at step 0"


class Wrapping(SGD):
    def step(self, closure=None):
        return super().step(closure)


@pytest.mark.parametrize("kind", [torch.optim.LBFGS, Adam, Wrapping])
def test_a_closure_is_one_step_with_its_own_gradients(logger, kind):
    model = nn.Linear(1, 1, bias=False)
    SGD(model.parameters(), 1)  # from now on its step has hooks too
    optimizer = kind(model.parameters(), lr=0.1)
    logger.watch(model, log_freq=1)
    for slope in (2.0, 5.0):

        def closure(slope=slope):
            optimizer.zero_grad()
            (loss := model(torch.tensor([slope])).sum()).backward()
            return loss

        optimizer.step(closure) if slope == 2 else optimizer.step(closure=closure)
    logger.flush()
    assert points("norms/gradients") == [(0, 2), (1, 5)]


def test_two_optimizers_on_one_model_make_one_step(logger):
    model = nn.Linear(1, 1)
    optimizers = [SGD([model.weight], 0.1), Adam([model.bias])]
    logger.watch(model, log_freq=2)
    for _ in range(3):
        model.weight.grad, model.bias.grad = torch.tensor([[3.0]]), torch.tensor([4.0])
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    logger.close()
    assert points("norms/gradients") == [(0, 5), (2, 5)]
    assert [r["step"] for r in records(tag="gradients/bias")] == [0, 2]


def test_an_optimizer_can_be_named_and_one_that_never_steps_is_reported(logger, warnings):
    model, average, idle = make_model(), make_model(), nn.Linear(1, 1)
    optimizer = SGD(model.parameters(), 0.1)
    logger.watch(average, log="parameters", optimizer=optimizer)
    logger.watch(idle)
    train(model, 1, optimizer)
    logger.close()
    assert_histogram("parameters/0.weight", average[0].weight)
    assert ["no optimizer took a step on Linear graph_1" in text for text in warnings()] == [True]


def test_a_new_optimizer_goes_on_counting(logger):
    model = nn.Linear(1, 1, bias=False)
    logger.watch(model, log_freq=1)
    for step in range(6):
        model.weight.grad = torch.tensor([[float(step)]])
        SGD(model.parameters(), 1).step()
    logger.flush()
    assert points("norms/gradients") == [(step, step) for step in range(6)]


@pytest.mark.parametrize("skipped", [0, 1])
def test_two_optimizers_stay_in_phase_when_one_is_skipped(logger, skipped):
    model, scaler = nn.Linear(1, 1), torch.amp.GradScaler("cpu")
    optimizers = [SGD([parameter], 0.1) for parameter in model.parameters()]
    logger.watch(model, log_freq=1)
    for step in range(4):
        slopes = [3.0 * step, 4.0 * step]
        slopes[skipped] *= math.inf if step == 1 else 1
        model.zero_grad()
        scaler.scale(model.weight.sum() * slopes[0] + model.bias.sum() * slopes[1]).backward()
        for optimizer in optimizers:
            scaler.step(optimizer)
        scaler.update()
    logger.close()
    assert points("norms/gradients") == [(0, 0), (1, 3 if skipped else 4), (2, 10), (3, 15)]


def test_master_weights_in_an_inner_optimizer(logger):
    model = nn.Linear(1, 1, bias=False)
    master = model.weight.detach().clone()
    inner = SGD([master], 1)

    class Unscaling(torch.optim.Optimizer):
        def step(self):
            master.grad = model.weight.grad / 1024
            inner.step()

    logger.watch(model, optimizer=inner)
    (1024 * model.weight.sum()).backward()
    Unscaling(model.parameters(), {}).step()
    logger.flush()
    assert points("norms/gradients") == [(0, 1)]
