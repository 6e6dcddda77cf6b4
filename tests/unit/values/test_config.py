"""The containers that a config can come in, and the values that it can hold."""

import argparse
import collections
import configparser
import dataclasses
import datetime
import decimal
import enum
import functools
import json
import re
import threading
import types
import typing
from pathlib import Path

import attrs
import ml_collections
import msgspec
import numpy as np
import pandas as pd
import pydantic
import pytest
import scipy.sparse
import torch
import torch.nn.functional as F
import wandb
import yacs.config
from absl import flags
from hypothesis import given
from hypothesis import strategies as st
from omegaconf import OmegaConf
from readers import RUN, files_with, last_value

from sglog.values.encoders.config import config_payload

FIELDS = {"lr": 0.5, "name": "lr-0.5"}


def stored(config):
    return config_payload(config).value


def holder(**attributes):
    return type("Holder", (), attributes)


@dataclasses.dataclass
class Data:
    lr: float
    name: str


@dataclasses.dataclass
class HalfAnnotated:
    lr: float = dataclasses.field(default_factory=lambda: 0.5)
    name = "lr-0.5"


@dataclasses.dataclass
class Derived:
    lr: float = 0.5

    def __post_init__(self):
        self.name, self._cache = f"lr-{self.lr}", {}


class Bunch(dict):
    def __init__(self, **settings):
        vars(self).update(settings)


class Model(pydantic.BaseModel):
    lr: float
    name: str


@attrs.define
class Attrs:
    lr: float = 0.5
    name: str = "lr-0.5"


class Struct(msgspec.Struct):
    lr: float
    name: str


class Named(typing.NamedTuple):
    lr: float = 0.5
    name: str = "lr-0.5"


class BaseConfig:
    lr, name, _private = 0.1, "lr-0.5", 1

    def display(self): ...

    @classmethod
    def load(cls): ...

    @staticmethod
    def check(): ...

    @property
    def steps(self):
        raise AssertionError("it would load the data set")


class CFG(BaseConfig):
    lr = 0.5


class Overridden(BaseConfig):
    def __init__(self):
        self.lr, self._cache = 0.5, {}


class Slots:
    __slots__ = ("_private", "lr", "name", "unset")

    def __init__(self):
        self.lr, self.name, self._private = 0.5, "lr-0.5", 1


class ReadOnlySettings:
    lr = property(lambda self: 0.5)
    name = property(lambda self: "lr-0.5")


def absl_flags():
    values = flags.FlagValues()
    flags.DEFINE_float("lr", 0.1, "", flag_values=values)
    flags.DEFINE_string("name", "lr-0.5", "", flag_values=values)
    values(["train.py", "--lr=0.5"])
    return values


def wandb_config():
    config = wandb.sdk.Config()
    config.update(FIELDS)
    return config


CONTAINERS = {
    "dataclass": Data(0.5, "lr-0.5"),
    "dataclass with a plain attribute": HalfAnnotated(),
    "dataclass with an attribute that is set later": Derived(),
    "dict with only attributes": Bunch(**FIELDS),
    "pydantic": Model(lr=0.5, name="lr-0.5"),
    "argparse": argparse.Namespace(lr=np.float32(0.5), name="lr-0.5"),
    "SimpleNamespace": types.SimpleNamespace(**FIELDS),
    "OmegaConf": OmegaConf.create({"lr": 0.5, "name": "lr-${lr}"}),
    "attrs": Attrs(),
    "named tuple": Named(),
    "class": holder(**FIELDS),
    "instance with only class attributes": holder(**FIELDS)(),
    "instance that overrides": Overridden(),
    "slots": Slots(),
    "properties": ReadOnlySettings(),
    "ml_collections": ml_collections.ConfigDict(FIELDS),
    "frozen ml_collections": ml_collections.FrozenConfigDict(FIELDS),
    "yacs": yacs.config.CfgNode(FIELDS),
    "absl": absl_flags(),
    "wandb.config": wandb_config(),
    "class with methods": CFG,
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_container_gives_its_fields_at_any_depth(name):
    config = CONTAINERS[name]
    assert stored(config) == FIELDS
    assert stored({"outer": [{"inner": config}]}) == {"outer": [{"inner": FIELDS}]}


@pytest.mark.parametrize(
    "config",
    [HalfAnnotated, Named, Struct(**FIELDS), pd.Series(FIELDS), enum.Enum("Settings", FIELDS)],
)
def test_what_is_a_config_only_when_it_is_given_as_one(config):
    assert stored(config) == FIELDS


@pytest.mark.parametrize(
    "kind", [types.MappingProxyType, collections.ChainMap, collections.UserDict, pd.Series]
)
def test_a_mapping_that_is_no_dict(logger, kind):
    logger.add_config("x", kind({"lr": 0.5, "weights": kind({"cat": 1, "dog": 2})}))
    assert last_value(logger) == {"lr": 0.5, "weights": {"cat": 1, "dog": 2}}


def test_an_ini_file(logger):
    parser = configparser.ConfigParser()
    parser.read_string("[train]\nlr = 0.1")
    logger.add_config("x", parser)
    assert last_value(logger) == {"DEFAULT": {}, "train": {"lr": "0.1"}}


def test_a_config_reaches_the_run(logger):
    logger.add_config("c", {"inner": CFG, "other": torch.nn.ReLU(), "logger": logger})
    assert last_value(logger) == {"inner": FIELDS, "other": "ReLU()", "logger": repr(logger)}
    assert '"name": "lr-0.5"' in (RUN / "experiment_logs.txt").read_text()


def test_functions_in_a_class_are_settings_and_its_methods_are_not():
    class Config:
        act, gate, optimizer = F.relu, staticmethod(F.silu), torch.optim.SGD

        class model:
            depth = 3

        def __init__(self):
            self.owner = types.SimpleNamespace(config=self)

        def display(self): ...

    expected = {
        "act": "torch.nn.functional.relu",
        "gate": "torch.nn.functional.silu",
        "optimizer": "torch.optim.sgd.SGD",
        "model": {"depth": 3},
    }
    assert stored(Config) == expected
    assert stored(Config()) == {**expected, "owner": {"config": name_of(Config)}}


def test_a_module():
    module = types.ModuleType("config")
    source = """
from __future__ import annotations
import os
from pathlib import Path
from typing import Optional
import torch.nn.functional as F
lr, act = 0.5, F.relu
class model:
    depth = 3
def build(): ...
"""
    exec(source, vars(module))
    assert stored(module) == {"lr": 0.5, "act": "torch.nn.functional.relu", "model": {"depth": 3}}


def test_the_module_of_absls_flags(monkeypatch):
    monkeypatch.setattr(flags, "FLAGS", absl_flags())
    assert stored(flags) == FIELDS


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.yaml", "lr: 5e-1\nname: lr-0.5"),
        ("c.YML", "wandb_version: 1\nlr: {desc: rate, value: 0.5}\nname: {value: lr-0.5}"),
        ("c.json", json.dumps(FIELDS)),
    ],
)
def test_a_file(name, text):
    Path(name).write_text(text)
    assert stored(name) == stored(Path(name)) == FIELDS


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (holder()(), "got Holder"),
        (holder(), "got the class Holder"),
        (Model, "got the class Model"),
        (Attrs, "got the class Attrs"),
        (torch.nn.ReLU(), "got ReLU"),
        (torch.ones(2), "got Tensor"),
        (F.relu, "got function"),
        (3, "got int"),
        ("lr=0.5", "got str"),
        ("absent.yaml", "absent.yaml cannot be read: No such file"),
    ],
)
def test_what_has_no_fields_is_refused_by_name(logger, config, message):
    with pytest.raises((TypeError, ValueError), match=rf"add_config\('c'\).*{message}"):
        logger.add_config("c", config)


class Optimizer(enum.Enum):
    ADAM = 1


class Mode(str, enum.Enum):  # as people write it for Python 3.10
    FAST = "fast"


class EarlyStop:
    def __init__(self, patience, api_key=None, model=None):
        self.patience, self.api_key, self.model, self.waited = patience, api_key, model, 2

    def step(self): ...


class Shown:
    def __init__(self, inner):
        self.inner = inner

    def __repr__(self):
        return f"Shown({self.inner!r})"


class Broken:
    def __repr__(self):
        raise RuntimeError


def name_of(value):
    return f"{value.__module__}.{value.__qualname__}"


VALUES = [
    (Optimizer.ADAM, "ADAM"),
    (enum.IntEnum("Level", "LOW HIGH").HIGH, "HIGH"),
    (Mode.FAST, "fast"),
    (F.relu, "torch.nn.functional.relu"),
    (torch.tanh, "torch.tanh"),
    (max, "max"),
    (str.lower, "str.lower"),
    (lambda x: x, f"{__name__}.<lambda>"),
    (EarlyStop(3).step, name_of(EarlyStop.step)),
    (torch.nn.ReLU, "torch.nn.modules.activation.ReLU"),
    (np.float32, "numpy.float32"),
    (Data, name_of(Data)),
    (F, "torch.nn.functional"),
    (
        functools.partial(F.dropout, p=0.1, on={"b", "a"}, acts=[F.relu], data=[0] * 99),
        "functools.partial(torch.nn.functional.dropout, p=0.1, on={'a', 'b'}, "
        "acts=[torch.nn.functional.relu], data=<list>)",
    ),
    (torch.device("cpu"), "cpu"),
    (torch.device("cuda", 1), "cuda:1"),
    (torch.bfloat16, "torch.bfloat16"),
    (np.dtype("float32"), "float32"),
    (Path("data"), "data"),
    (b"text", "text"),
    (decimal.Decimal("0.5"), 0.5),
    (datetime.datetime(2024, 5, 1, 12), "2024-05-01T12:00:00"),
    (datetime.timedelta(minutes=30), "0:30:00"),
    (torch.nn.Linear(2, 1), "Linear(in_features=2, out_features=1, bias=True)"),
    (np.array([[1, 2]]), [[1, 2]]),
    (torch.tensor(0.5, requires_grad=True), 0.5),
    (torch.Size([3, 2]), [3, 2]),
    (collections.deque([2, 1]), [2, 1]),
    (np.timedelta64(2 * 10**9, "ns"), "0:00:02"),
    (np.array(["2024-05-01"], "datetime64[ns]"), ["2024-05-01T00:00:00.000000000"]),
    (torch.eye(2).to_sparse(), [[1, 0], [0, 1]]),
    (pd.Series([1, None], dtype="Int64"), [1, None]),
    (pd.Series([0, 1, 1]).value_counts(), {"1": 2, "0": 1}),
    (pd.DataFrame({"a": range(100)}), {"a": list(range(100))}),
    (pd.DataFrame({"n": [5, 6]}, ["cat", "dog"]), {"n": {"cat": 5, "dog": 6}}),
    ({torch.tensor(1): 2, (np.int64(0), "a"): 3}, {"1": 2, "(0, 'a')": 3}),
    (torch.nn.MSELoss(), "MSELoss()"),
    (
        torch.nn.CrossEntropyLoss(torch.tensor([1.0, 2]), label_smoothing=0.1),
        "CrossEntropyLoss(weight=[1.0, 2.0], label_smoothing=0.1)",
    ),
    (yacs.config.CfgNode(), {}),
    (scipy.sparse.eye(2).todok(), {"(0, 0)": 1, "(1, 1)": 1}),
    ({"b": 1, "a": 2}.keys(), ["b", "a"]),
    ({10, 2, "b", "a", None}, [2, 10, None, "a", "b"]),
    ({F.relu: 1, Optimizer.ADAM: 2, 3: 3}, {"torch.nn.functional.relu": 1, "ADAM": 2, "3": 3}),
    (EarlyStop(3, model=torch.nn.ReLU()), f"{name_of(EarlyStop)}(patience=3)"),
    (Shown(F.relu), "Shown(<function relu>)"),
    (Broken(), name_of(Broken)),
    (object(), "object"),
    (holder(rows=list(range(20_000)))(), f"{__name__}.Holder"),
]


@pytest.mark.parametrize(("value", "expected"), VALUES, ids=lambda value: type(value).__name__)
def test_a_value(value, expected):
    assert stored({"x": value}) == {"x": expected}


def test_an_optimizer_and_its_scheduler_show_their_settings():
    optimizer = torch.optim.SGD(torch.nn.Linear(2, 1).parameters(), lr=0.25)
    config = stored({"a": optimizer, "b": torch.optim.lr_scheduler.StepLR(optimizer, 10)})
    assert re.match(r"(?s)SGD \(.*lr: 0.25", config["a"])
    assert config["b"].startswith("torch.optim.lr_scheduler.StepLR(step_size=10, gamma=0.1")


def test_data_that_a_dataclass_holds_does_not_cost_its_settings():
    config = Derived()
    config.rows, config.me, config.api_key = [0] * 2_000_000, config, "hush"
    assert stored(config) == {**FIELDS, "rows": "list", "me": name_of(Derived), "api_key": "***"}


def test_a_data_set_is_not_read():
    class Dataset:
        def to_dict(self):
            pytest.fail("that would load every row")

    assert stored({"x": Dataset()}) == {"x": name_of(Dataset)}


WITH_AN_ADDRESS = [
    lambda: lambda: None,
    object,
    lambda: EarlyStop(3).step,
    lambda: (n for n in "ab"),
    lambda: map(str, "ab"),
    threading.Lock,
    torch.Generator,
    lambda: np.random.default_rng(0),
    lambda: torch.utils.data.DataLoader([1, 2]),
    lambda: np.array([object()]),
]
WRAPPERS = [
    lambda x: [x],
    lambda x: {"key": x},
    lambda x: {Shown(x): 1},
    lambda x: Data(0.5, x),
    lambda x: holder(inner=x)(),
    lambda x: functools.partial(print, x, end=x),
    lambda x: EarlyStop(x),
    Shown,
]


@given(st.sampled_from(WITH_AN_ADDRESS), st.lists(st.sampled_from(WRAPPERS), max_size=4))
def test_two_runs_store_the_same_config(make, wrappers):
    first, second = (functools.reduce(lambda x, wrap: wrap(x), wrappers, make()) for _ in "ab")
    assert stored({"x": first}) == stored({"x": second})
    assert "0x" not in json.dumps(stored({"x": first}))


def test_secrets_are_masked_in_each_form(logger):
    class Hub:
        token, repo = "hush", "org/repo"

    secrets = {
        "class": Hub,
        "instance": Hub(),
        "object": EarlyStop(3, api_key="hush"),
        "partial": functools.partial(EarlyStop, api_key="hush", model={"password": "hush"}),
        "ml_collections": ml_collections.ConfigDict({"hf_token": b"hush"}),
    }
    logger.add_config("c", secrets)
    assert last_value(logger)["class"] == {"token": "***", "repo": "org/repo"}
    assert files_with("hush") == []
