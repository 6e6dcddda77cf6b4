"""Watching real models. Expected histograms come from numpy, on gradients worked out apart."""

import copy
import io
import math
import pickle
import random

import numpy as np
import pytest
import torch
from readers import points, records
from torch import nn
from torch.optim import SGD, Adam
from watched_models import X, assert_histogram, make_model, tags, train

import sglog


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
    gradient, norm, *_ = sglog.read_run(logger.local_dir()).alerts
    assert gradient.title == "the gradient of 0.weight is not finite at step 1"
    assert norm.title.startswith("norms/") and gradient.title in warnings()[0]


def test_the_axis_continues_after_a_resume():
    for _ in range(2):
        with sglog.TensorBoardLogger(resumed=True) as logger:
            logger.watch(model := make_model(), log_freq=2)
            train(model, 4)
    assert [step for step, _ in points("norms/gradients")] == [0, 2, 4, 6]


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


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_scripted_model_is_watched_without_its_graph(logger, warnings):
    model = torch.jit.script(nn.Linear(4, 1))
    logger.watch(model, log_graph=True)
    train(model, 1)
    logger.close()
    assert tags("gradients/") == {"gradients/weight", "gradients/bias"}
    assert ["add_model_graph" in warning for warning in warnings()] == [True]
