"""A small model to watch, and checks of what was logged about it."""

import numpy as np
import pytest
import torch
from readers import records
from torch import nn
from torch.optim import SGD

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
