"""What `log`, `add` and `add_scalars` make of values as people write them."""

import array
import collections
import dataclasses
import datetime
import enum
import itertools
import json
import math
import types
import uuid
from decimal import Decimal
from fractions import Fraction
from pathlib import PurePosixPath

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import PIL.Image
import plotly.graph_objects as go
import pytest
import scipy.sparse
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from omegaconf import OmegaConf
from readers import RUN, last_file, last_value, pixels, records

import sglog
from sglog.values import any_payload, to_leaves


class Phase(enum.Enum):
    WARMUP = 1


class Level(enum.IntEnum):
    HIGH = 3


@dataclasses.dataclass
class Losses:
    box: float
    mask: object = None


class OnlyDLPack:
    def __init__(self, values):
        self.__dlpack__, self.__dlpack_device__ = values.__dlpack__, values.__dlpack_device__


class Mean:
    """A metric of no library."""

    def update(self, value):
        self.value = value

    def compute(self):
        return self.value


def mean_of(value):
    (metric := Mean()).update(value)
    return metric


def picture(level=0):
    return PIL.Image.new("RGB", (8, 6), (level,) * 3)


def figure():
    return plt.figure(figsize=(1, 1), dpi=20)


def logged(logger):
    """Each tag's number or text, or else its kind."""
    logger.flush()
    return {
        r["tag"]: r["value"] if r["kind"] in ("scalar", "text") else r["kind"] for r in records()
    }


Pair = collections.namedtuple("Pair", "low high")
NOON = datetime.datetime(2024, 5, 6, 12)
# Functions, since a generator is used up and a figure is closed.
VALUES = {
    "list of one": (lambda: [0.1], 0.1),
    "tuple of one tensor": (lambda: (torch.tensor(2.0),), 2),
    "nested list of one": (lambda: [[2]], 2),
    "view of one": (lambda: {"a": 2}.values(), 2),
    "bool": (lambda: np.True_, 1),
    "Decimal": (lambda: Decimal("0.5"), 0.5),
    "Fraction": (lambda: Fraction(1, 4), 0.25),
    "timedelta": (lambda: datetime.timedelta(minutes=1), 60),
    "timedelta64": (lambda: np.timedelta64(1500, "ms"), 1.5),
    "Timedelta": (lambda: pd.Timedelta("2s"), 2),
    "Series of one": (lambda: pd.Series([2]), 2),
    "bfloat16": (lambda: torch.tensor([2], dtype=torch.bfloat16), 2),
    "DLPack of one": (lambda: OnlyDLPack(torch.ones(1)), 1),
    "metric": (lambda: mean_of(torch.tensor(0.5)), 0.5),
    "IntEnum": (lambda: Level.HIGH, 3),
    "datetime": (lambda: NOON, "2024-05-06T12:00:00"),
    "date": (lambda: NOON.date(), "2024-05-06"),
    "datetime64": (lambda: np.datetime64("2024-05-06"), "2024-05-06"),
    "Timestamp": (lambda: pd.Timestamp(NOON), "2024-05-06T12:00:00"),
    "enum": (lambda: Phase.WARMUP, "WARMUP"),
    "path": (lambda: PurePosixPath("a/b.pt"), "a/b.pt"),
    "bytes": (lambda: "é".encode(), "é"),
    "UUID": (lambda: uuid.UUID(int=0), "00000000-0000-0000-0000-000000000000"),
    "device": (lambda: torch.device("cpu"), "cpu"),
    "dtype": (lambda: torch.float16, "torch.float16"),
    "list of strings": (lambda: ["a", "b"], "a\nb"),
    "array of strings": (lambda: np.array(["a", "b"]), "a\nb"),
    "Series of strings": (lambda: pd.Series(["a", "b"]), "a\nb"),
    "Categorical": (lambda: pd.Categorical(["a", "b"]), "a\nb"),
    "set of strings": (lambda: {"b", "a"}, "a\nb"),
    "strings and numbers": (lambda: ["a", 2, None], "a\n2\nNone"),
    "list of numbers": (lambda: [1, 2.5], "histogram"),
    "list with None": (lambda: [1, None, 2], "histogram"),
    "list of tensors": (lambda: [torch.ones(2), torch.ones(3, 3)], "histogram"),
    "deque": (lambda: collections.deque([1, 2]), "histogram"),
    "range": (lambda: range(5), "histogram"),
    "generator": (lambda: (n for n in range(5)), "histogram"),
    "set": (lambda: {1, 2}, "histogram"),
    "array.array": (lambda: array.array("f", [1, 2]), "histogram"),
    "Series": (lambda: pd.Series([1.0, 2]), "histogram"),
    "nullable Series": (lambda: pd.Series([1, None, 2], dtype="Int64"), "histogram"),
    "masked": (lambda: np.ma.array([1, 2, 3], mask=[0, 1, 0]), "histogram"),
    "sparse": (lambda: scipy.sparse.eye(3).tocsr(), "histogram"),
    "DLPack": (lambda: OnlyDLPack(torch.ones(3)), "histogram"),
    "ListConfig": (lambda: OmegaConf.create([1, 2]), "histogram"),
    "parameters": (lambda: torch.nn.Linear(2, 2).parameters(), "histogram"),
    "pictures": (lambda: [picture(), picture()], "image"),
    "one picture": (lambda: [picture()], "image"),
    "deque of pictures": (lambda: collections.deque([picture(), picture()]), "image"),
    "figures": (lambda: [figure(), figure()], "image"),
    "figure and picture": (lambda: [figure(), picture()], "image"),
    "axes": (lambda: figure().subplots(1, 2), "image"),
    "pyplot": (lambda: figure() and plt, "image"),
    "plotly": (lambda: go.Figure(go.Bar(y=[1])), "plotly"),
    "dicts": (lambda: [{"a": 1}], "table"),
    "dataclasses": (lambda: [Losses(1), Losses(2)], "table"),
    "rows": (lambda: [("a", 1), ("b", 2)], "table"),
    "structured": (lambda: np.zeros(2, [("a", int), ("b", float)]), "table"),
    "frame": (lambda: pd.DataFrame({"figure": [1], "columns": [2]}), "table"),
    "dataclass": (lambda: Losses(1, {"fine": 2}), {"x/box": 1, "x/mask/fine": 2}),
    "named tuple": (lambda: Pair(1, 2), {"x/low": 1, "x/high": 2}),
    "torch.max": (lambda: torch.tensor([1, 5]).max(0), {"x/values": 5, "x/indices": 1}),
    "ParameterDict": (lambda: torch.nn.ParameterDict({"a": torch.ones(1)}), {"x/a": 1}),
    "DictConfig": (lambda: OmegaConf.create({"a": [1]}), {"x/a": 1}),
    "namespace": (lambda: types.SimpleNamespace(a=1), {"x/a": 1}),
    "labelled Series": (lambda: pd.Series({"cat": 1, "dog": 2}), {"x/cat": 1, "x/dog": 2}),
    "value counts": (lambda: pd.Series([0, 0, 1]).value_counts(), {"x/0": 2, "x/1": 1}),
    "groups": (lambda: pd.Series([3, 1], pd.Index([7, 2], name="y")), {"x/7": 3, "x/2": 1}),
    "a column of counts": (lambda: pd.DataFrame({"count": [3, 1]})["count"], "histogram"),
    "rows of a frame": (lambda: [pd.Series({"a": 1, "b": 2})] * 2, "table"),
    "two levels": (lambda: pd.Series({("a", 1): 1, ("b", 1): 2}), {"x/a/1": 1, "x/b/1": 2}),
    "some rows of a column": (lambda: pd.Series([1.0, 2, 3])[[2, 0]], "histogram"),
    "Series over time": (lambda: pd.Series([1, 2], pd.date_range(NOON, periods=2)), "histogram"),
    "private fields": (lambda: types.SimpleNamespace(p=1, _samples=[1, 2]), {"x/p": 1}),
    "shape": (lambda: torch.ones(2, 3).shape, "[2, 3]"),
    "UserString": (lambda: collections.UserString("ab"), "ab"),
    "ragged lists": (lambda: [[1, 2], [1, 2, 3]], "histogram"),
    "odd keys": (lambda: {("a", 1): 1, torch.tensor(2): 2}, {"x/a/1": 1, "x/2": 2}),
    "metric of classes": (lambda: mean_of(torch.tensor([1, 2])), {"x/0": 1, "x/1": 2}),
    "metric of a dict": (lambda: mean_of({"map": 1}), {"x/map": 1}),
    "metric of a matrix": (lambda: mean_of(torch.eye(2)), "table"),
    "plotly figures": (lambda: [go.Figure(), go.Figure()], {"x_0": "plotly", "x_1": "plotly"}),
    "None": (lambda: None, {}),
    "empty list": (list, {}),
}


@pytest.mark.parametrize("name", VALUES)
def test_log_takes_it(logger, warnings, name):
    make, expected = VALUES[name]
    open_figures = plt.get_fignums()
    logger.log({"x": make()}, step=3)
    assert logged(logger) == (expected if isinstance(expected, dict) else {"x": expected})
    assert all(record["step"] == 3 for record in records())
    doubts = 1 if name == "list of numbers" else 0
    assert (len(warnings()), plt.get_fignums()) == (doubts, open_figures)


def test_add_takes_what_log_does(logger):
    logger.add("lr", [0.1], 3)
    logger.add("when", NOON.date(), 3)
    logger.add("iou", mean_of(torch.tensor([1, 2])), 3)
    logger.add("seen", (n for n in range(3)), 3)
    expected = {"lr": 0.1, "when": "2024-05-06", "iou/0": 1, "iou/1": 2, "seen": "histogram"}
    assert logged(logger) == expected
    assert {record["step"] for record in records()} == {3}


def test_a_schedulers_rate_is_a_curve(logger):
    optimizer = torch.optim.SGD([torch.ones(1, requires_grad=True)], lr=0.5)
    logger.log({"lr": torch.optim.lr_scheduler.StepLR(optimizer, 1).get_last_lr()})
    assert logged(logger) == {"lr": 0.5}


@pytest.mark.parametrize("count", [np.histogram, torch.histogram])
def test_counted_bins_are_not_binned_again(logger, count):
    logger.log({"x": count(torch.tensor([0.0, 1, 1, 4]), 2)})
    assert (last_value(logger)["counts"], last_value(logger)["edges"]) == ([3, 1], [0, 2, 4])


def test_a_list_of_pictures_shows_each(logger):
    logger.log({"samples": [picture(10), picture(200)]})
    assert pixels(last_file(logger))[3, [4, -4], 0].tolist() == [10, 200]


@pytest.mark.parametrize(
    "vector", [torch.tensor, np.array, list, pd.Series, lambda v: np.array([v])]
)
def test_add_scalars_gives_a_curve_for_each_class(logger, vector):
    logger.add_scalars({"iou": vector([0.5, 0.25, 1.0]), "loss": 2})
    assert logged(logger) == {"iou/0": 0.5, "iou/1": 0.25, "iou/2": 1, "loss": 2}


def test_the_data_can_be_any_container_with_names(logger):
    logger.log(Losses(1, 2))
    logger.add_scalars(pd.Series({"cat": 3}))
    assert logged(logger) == {"box": 1, "mask": 2, "cat": 3}


def test_a_missing_number_is_nan(logger):
    logger.log({"x": pd.NA, "y": np.ma.masked})
    assert [math.isnan(float(value)) for value in logged(logger).values()] == [True, True]


def test_text_is_masked_by_its_tag_in_any_form(logger):
    logger.log({"api_key": b"Qx7vLm2pRt9sKd4w", "db": types.SimpleNamespace(password=["a", "b"])})
    assert logged(logger) == {"api_key": "***", "db/password": "***\n***"}


def contains_itself():
    losses = Losses(1)
    losses.mask = mean_of(losses)
    return losses


@pytest.mark.parametrize(
    ("method", "make", "message"),
    [
        ("log", object, "got object"),
        ("log", lambda: torch.nn.ReLU(), "got ReLU"),
        ("log", lambda: torch.ones(1).item, "did you mean to call it"),
        ("log", lambda: [object(), object()], "got object"),
        ("log", lambda: Losses, "got type"),
        ("log", lambda: Phase, "got Enum"),
        ("log", types.SimpleNamespace, "an empty SimpleNamespace"),
        ("log", lambda: b"\xff", "UTF-8"),
        ("log", lambda: 1j, "real numbers"),
        ("log", itertools.count, "at most 5,000,000 items"),
        ("log", contains_itself, "contains itself"),
        ("log", lambda: mean_of((torch.ones(3), torch.ones(3))), "Mean, which gives several"),
        ("add_scalars", lambda: torch.ones(2, 3), r"vector, got .*\(2, 3\)"),
        ("add_scalars", lambda: torch.ones(10**5), "at most 10,000 numbers"),
        ("add_scalars", lambda: {1.0, 0.5}, "a set, which has no order"),
        ("add_scalars", picture, "got Image"),
        ("add_scalars", lambda: NOON, "got datetime"),
    ],
)
def test_the_rest_is_refused_by_name_and_costs_only_itself(logger, method, make, message):
    with pytest.raises((TypeError, ValueError), match=rf"{method}\('x'\): .*{message}"):
        getattr(logger, method)({"before": 1, "x": make(), "after": 2})
    assert logged(logger) == {"before": 1, "after": 2}


def test_two_values_cannot_share_a_tag(logger):
    with pytest.raises(ValueError, match="both get the tag 'iou/0'"):
        logger.add_scalars({"iou/0": 1, "iou": [2, 3]})
    assert logged(logger) == {"iou/0": 1, "iou/1": 3}


ATOMS = st.sampled_from([1, 0.5, None, "a", NOON, Phase.WARMUP, pd.NA, np.ones(2), object(), len])
NESTS = st.recursive(
    ATOMS,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.builds(collections.deque, st.lists(inner, max_size=3))
        | st.builds(Losses, inner, inner)
        | st.builds(mean_of, inner)
        | st.dictionaries(st.sampled_from("ab"), inner)
    ),
    max_leaves=6,
)


@given(NESTS)
@settings(max_examples=300, derandomize=True, deadline=None, database=None)
def test_any_nesting_is_refused_cleanly_or_stored_without_an_address(value):
    for leaf in to_leaves({"x": value})[0].values():
        try:
            payload = any_payload(leaf)
        except (TypeError, ValueError):
            continue
        encoded = payload.encode() if hasattr(payload, "encode") else payload
        assert " at 0x" not in repr(encoded) + repr(getattr(encoded, "data", ""))


def test_torchmetrics_gives_its_results_and_is_not_reset(logger):
    torchmetrics = pytest.importorskip("torchmetrics", "1.0")
    accuracy = torchmetrics.Accuracy("multiclass", num_classes=2)
    recall = torchmetrics.Recall("multiclass", num_classes=2, average=None)
    both = torchmetrics.MetricCollection({"accuracy": accuracy.clone(), "recall": recall})
    for metric in accuracy, both:
        metric.update(torch.tensor([0, 1, 1, 1]), torch.tensor([0, 0, 1, 1]))
    logger.log({"one": accuracy, "valid": both, "error": 1 - accuracy})
    logger.add_scalar("alone", accuracy)
    logger.add_scalars(both)
    parts = {"accuracy": 0.75, "recall/0": 0.5, "recall/1": 1}
    valid = {f"valid/{name}": value for name, value in parts.items()}
    assert logged(logger) == {"one": 0.75, "error": 0.25, "alone": 0.75, **valid, **parts}
    assert accuracy.update_count == 1


COLUMNS = {"name": ["a", "b", None], "score": [0.5, None, 2.0], "day": [NOON.date()] * 3}


@pytest.mark.parametrize("library", ["polars", "pyarrow", "batch", "stream"])
def test_any_librarys_frame_has_its_rows_and_names(logger, library):
    module = pytest.importorskip("polars" if library == "polars" else "pyarrow")
    frame = {
        "polars": lambda: module.DataFrame(COLUMNS),
        "pyarrow": lambda: module.table(COLUMNS),
        "batch": lambda: module.RecordBatch.from_pydict(COLUMNS),
        "stream": lambda: module.table(COLUMNS).to_reader(),
    }[library]
    rows = [["a", 0.5, "2024-05-06"], ["b", None, "2024-05-06"], [None, 2, "2024-05-06"]]
    logger.log({"x": frame()})
    assert json.loads(last_file(logger)) == {"columns": list(COLUMNS), "rows": rows}
    logger.add_table("x", frame(), columns=["score"])
    assert json.loads(last_file(logger))["rows"] == [[0.5], [None], [2]]


def test_the_columns_of_polars_and_arrow_are_arrays(logger):
    polars, pyarrow = pytest.importorskip("polars"), pytest.importorskip("pyarrow")
    logger.log({"a": polars.Series([1, 2]), "b": pyarrow.chunked_array([[1], [2]])})
    logger.log({"c": polars.Series(["x", "y"]), "d": pyarrow.array(["x", "y"])})
    logger.log({"e": polars.Series([2]), "f": pyarrow.scalar(2), "g": pyarrow.scalar("x")})
    logger.log({"h": polars.Series([{"a": 1}, {"a": 2}])})
    expected = ["histogram", "histogram", "x\ny", "x\ny", 2, 2, "x", "table"]
    assert logged(logger) == dict(zip("abcdefgh", expected, strict=True))


def test_polars_and_arrow_give_their_values_to_a_config_and_a_summary(logger):
    polars, pyarrow = pytest.importorskip("polars"), pytest.importorskip("pyarrow")
    values = {"a": polars.Series([1, 2]), "b": pyarrow.array(["x", "y"]), "c": pyarrow.scalar(2)}
    logger.add_summary(values)
    logger.add_config("c", {**values, "d": polars.DataFrame({"n": [1]})})
    logger.flush()
    run, expected = sglog.read_run(RUN), {"a": [1, 2], "b": ["x", "y"], "c": 2}
    assert (run.summary, run.config["c"]) == (expected, {**expected, "d": {"n": [1]}})


def test_a_lazy_frame_is_refused_by_name(logger):
    with pytest.raises(TypeError, match="LazyFrame"):
        logger.add_table("x", pytest.importorskip("polars").LazyFrame(COLUMNS))


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (Decimal("0.5"), 0.5),
        (Fraction(1, 4), 0.25),
        (torch.tensor(2.0, requires_grad=True), 2),
        (torch.ones(2000), [1] * 2000),
        (np.bool_(True), True),
        (NOON, "2024-05-06T12:00:00"),
        (np.array(["2024-05-06"], "datetime64[D]"), ["2024-05-06"]),
        (np.timedelta64(90, "s"), "0:01:30"),
        (datetime.timedelta(seconds=90), "0:01:30"),
        (pd.NA, None),
        (pd.NaT, None),
        (Phase.WARMUP, "WARMUP"),
        (b"ab", "ab"),
        (range(2), [0, 1]),
        (Losses(1), {"box": 1, "mask": None}),
        (mean_of(0.5), 0.5),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_cell_keeps_its_meaning(logger, cell, expected):
    logger.add_table("x", [{"cell": cell}])
    assert json.loads(last_file(logger))["rows"] == [[expected]]


def test_a_cell_shows_a_picture_or_several(logger):
    logger.add_table("x", [[picture(9), [picture(), picture()]]])
    logger.flush()
    one, two = sglog.read_run(RUN).media("x").value["rows"][0]
    assert (pixels((RUN / one["file"]).read_bytes()) == 9).all()
    assert pixels((RUN / two["file"]).read_bytes()).shape[1] >= 16


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (object(), "got a object"),
        ({"a": picture()}, "cannot show a Image"),
        (torch.ones(3, 256, 256), "sglog.Image"),
    ],
)
def test_a_cell_is_never_an_address(logger, cell, message):
    with pytest.raises((TypeError, ValueError), match=f"row 1 of 'cell': .*{message}"):
        logger.add_table("x", [{"cell": 1}, {"cell": cell}])


def test_a_short_list_is_a_histogram_with_one_warning_a_tag(logger, caplog):
    for _ in range(2):
        logger.log({"lr": [0.1, 0.01], "many": [0.5] * 100, "array": np.ones(2), "one": [1]})
        logger.add("betas", (0.9, 0.99))
        logger.add_histogram("meant", [1, 2])
        logger.add_scalars({"curves": [1, 2]})
    logger.flush()
    first, second = caplog.messages
    assert "log('lr')" in first and "add('betas')" in second
    assert "add_scalars" in first and "add_histogram" in first
    assert sglog.read_run(RUN).tags["lr"] == "histogram"


@pytest.mark.parametrize("method", ["log", "add_scalars", "add_summary"])
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"": 2}, "1 to 1024 characters"),
        ({"a": {object(): 2}}, "to be text"),
        ({"a": {"b": 2}}, "two keys"),
        ({"a": Losses({"": 2}, 3)}, "1 to 1024 characters"),
    ],
)
def test_a_bad_key_costs_only_its_value(logger, method, bad, message):
    with pytest.raises((TypeError, ValueError), match=f"^{method}.*{message}"):
        getattr(logger, method)({"a/b": 1, **bad, "z": 4})
    logger.flush()
    run = sglog.read_run(RUN)
    assert (run.summary or run.last_values).items() >= {"a/b": 1, "z": 4}.items()


def test_a_dict_that_has_only_attributes_gives_those(logger):
    held = type("Results", (dict,), {})()
    held.loss, held._cache = 0.5, object()
    logger.log(held)
    logger.log({"train": held, "record": Losses(1, held), "empty": collections.Counter()})
    logger.flush()
    expected = {"loss": 0.5, "train/loss": 0.5, "record/box": 1, "record/mask/loss": 0.5}
    assert sglog.read_run(RUN).last_values == expected
