"""Watching real models. Expected histograms come from numpy, on gradients worked out apart."""

import copy
import io
import math
import pickle
import random

import numpy as np
import pytest
import torch
from readers import events, points, records, wandb_axis, wandb_points
from torch import nn
from torch.optim import SGD, Adam

import sglog

X = torch.linspace(-1, 1, 32).view(8, 4)


def make_model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Dropout(), nn.Linear(6, 1))


def train(model, steps, optimizer=None):
    optimizer = optimizer or SGD(model.parameters(), 0.01)
    for _ in range(steps):
        optimizer.zero_grad()
        model(X).square().mean().backward()
        optimizer.step()


def tags(prefix=""):
    return {record["tag"] for record in records() if record["tag"].startswith(prefix)}


def assert_histogram(tag, tensor, step=0):
    (record,) = records(tag=tag, step=step)
    counts, edges = np.histogram(tensor.detach().to_dense().double().numpy(), 64)
    assert record["value"]["counts"] == counts.tolist()
    assert record["value"]["edges"] == pytest.approx(edges.tolist())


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


def test_nan_gradients_are_counted_and_named_at_their_first_step(logger, warnings):
    model = nn.Sequential(nn.Linear(4, 2))
    optimizer = SGD(model.parameters(), 0)
    logger.watch(model, log_freq=2)
    for value in (3e38, math.nan, math.nan):  # the first overflows a sum, but is finite
        model[0].weight.grad = torch.full((2, 4), value)
        optimizer.step()
    logger.close()
    assert [r["value"]["non_finite"] for r in records(tag="gradients/0.weight")] == [0, 8]
    assert math.isnan(points("norms/gradients")[1][1])
    assert warnings() == ["sglog: the gradient of 0.weight is not finite at step 1."]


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


def test_the_axis_continues_after_a_resume():
    for _ in range(2):
        with sglog.TensorBoardLogger(resumed=True) as logger:
            logger.watch(model := make_model(), log_freq=2)
            train(model, 4)
    assert [step for step, _ in points("norms/gradients")] == [0, 2, 4, 6]


def test_an_optimizer_can_be_named_and_one_that_never_steps_is_reported(logger, warnings):
    model, average, idle = make_model(), make_model(), nn.Linear(1, 1)
    optimizer = SGD(model.parameters(), 0.1)
    logger.watch(average, log="parameters", optimizer=optimizer)
    logger.watch(idle)
    train(model, 1, optimizer)
    logger.close()
    assert_histogram("parameters/0.weight", average[0].weight)
    assert ["no optimizer took a step on Linear graph_1" in text for text in warnings()] == [True]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("sparse", [False, True])
def test_dtypes_and_sparse_gradients(logger, dtype, sparse):
    model = nn.Embedding(10, 3, sparse=sparse, dtype=dtype)
    logger.watch(model)
    (model(torch.tensor([1, 1, 4])) * torch.tensor([-2, 1, 300])).sum().backward()
    SGD(model.parameters(), 0.1).step()
    logger.flush()
    expected = torch.zeros(10, 3)
    expected[1], expected[4] = torch.tensor([-4, 2, 600]), torch.tensor([-2, 1, 300])
    assert_histogram("gradients/weight", expected)
    assert points("norms/gradients") == [(0, pytest.approx(expected.norm().item()))]


class Restless(nn.Module):
    """Changes its own state and every random state, in eval mode too."""

    def __init__(self):
        super().__init__()
        self.inner, self.calls = make_model(), 0
        self.register_buffer("seen", torch.zeros(()))
        self.plain, self.history, self.noise = torch.zeros(()), [], torch.Generator().manual_seed(0)

    def forward(self, x):
        self.calls += 1
        self.seen += 1
        self.plain += 1
        self.history.append(1)
        x = x + self.plain + len(self.history) + torch.rand(4, generator=self.noise)
        return self.inner(x * self.calls) + torch.rand(1) + random.random() + np.random.rand()


@pytest.mark.parametrize("autocast", [False, True])
def test_training_comes_out_bit_for_bit_the_same(logger, warnings, autocast):
    def outcome(watched):
        model = Restless()
        random.seed(0)
        np.random.seed(0)
        if watched:
            logger.watch(model, log="all", log_freq=1, log_graph=True)
        with torch.autocast("cpu", enabled=autocast, cache_enabled=False):
            train(model, 5, Adam(model.parameters()))
        logger.unwatch()
        tensors = [*model.state_dict().values(), torch.get_rng_state()]
        return [t.tolist() for t in tensors], random.random(), np.random.rand(), model.training

    assert outcome(watched=True) == outcome(watched=False)
    logger.flush()
    assert "path" in records(kind="graph")[0]
    assert warnings() == []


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


class Keywords(nn.Linear):
    def forward(self, x, mask=None, other=None):
        return super().forward(x * mask)


class Untraceable(nn.Linear):
    def forward(self, x):
        return object()


def test_the_graph_comes_from_the_next_forward_pass(logger, warnings):
    good, bad = Keywords(4, 1), Untraceable(4, 1)
    logger.watch([good, bad], log=None, log_graph=True)
    good(X, mask=X, other=None)
    bad(X)
    logger.flush()
    assert [(r["tag"], "path" in r) for r in records()] == [("graph", True), ("graph_1", False)]
    assert ["could not be traced" in warning for warning in warnings()] == [True]


@pytest.mark.parametrize("end", ["unwatch", "close"])
def test_no_trace_is_left(logger, end):
    from torch.optim.optimizer import _global_optimizer_pre_hooks as hooks

    def pickled(model):
        torch.save(model, buffer := io.BytesIO())
        return buffer.getvalue()

    model, scaler_step = make_model(), torch.amp.GradScaler.step
    logger.watch(model)
    assert b"sglog" not in pickled(model)
    logger.watch(model, log_graph=True)
    train(copy.deepcopy(model), 1)
    pickle.dumps(logger)
    assert len(hooks) == 1
    getattr(logger, end)()
    train(model, 1)
    assert b"sglog" not in pickled(model)
    assert (len(hooks), torch.amp.GradScaler.step) == (0, scaler_step)
    logger.close()
    assert records() == []


def test_unwatching_one_model_leaves_the_other(logger, warnings):
    first, second = make_model(), make_model()
    logger.watch([first, second], log_freq=1)
    for _ in range(2):
        train(first, 1)
        train(second, 1)
        logger.unwatch(first)
    logger.flush()
    assert (len(points("norms/gradients")), len(points("norms/graph_1/gradients"))) == (1, 2)
    assert ["is not being watched" in warning for warning in warnings()] == [True]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"log": "gradient"}, ValueError, "Did you mean 'gradients'"),
        ({"log": True}, ValueError, "value for log"),
        ({"models": "model"}, TypeError, "torch.nn.Module"),
        ({"models": [nn.ReLU(), 1]}, TypeError, "torch.nn.Module"),
        ({"log_freq": 0}, ValueError, "at least 1"),
        ({"idx": "a"}, TypeError, "idx"),
        ({"include": [1]}, TypeError, "glob"),
        ({"optimizer": "adam"}, TypeError, "optimizer"),
    ],
)
def test_bad_arguments(logger, arguments, error, message):
    with pytest.raises(error, match=message):
        logger.watch(**{"models": nn.ReLU(), **arguments})


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_on_a_gpu(logger, warnings):
    model = nn.Linear(4, 2, bias=False).cuda()
    optimizer = Adam(model.parameters(), fused=True)
    logger.watch(model)
    for gradient in (X[:2], X[:2] / 0):
        model.weight.grad = gradient.cuda()
        optimizer.step()
    logger.close()
    assert_histogram("gradients/weight", X[:2])
    assert "weight is not finite at step 1" in warnings()[0]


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


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_scripted_model_is_watched_without_its_graph(logger, warnings):
    model = torch.jit.script(nn.Linear(4, 1))
    logger.watch(model, log_graph=True)
    train(model, 1)
    logger.close()
    assert tags("gradients/") == {"gradients/weight", "gradients/bias"}
    assert ["add_model_graph" in warning for warning in warnings()] == [True]
