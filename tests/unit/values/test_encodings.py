"""Each quick way of encoding gives what the plain way gives."""

import json
import math
import struct
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from readers import RUN, event_points, pixels, points, records
from tensorboard.compat.proto.event_pb2 import Event

from sglog import Step
from sglog.format import journal
from sglog.format.index import Index
from sglog.format.records import Position, Record, ScalarLineEncoder, from_line, to_line
from sglog.values import binning, png
from sglog.values.edges import to_bins
from sglog.values.tensors import measure
from sglog.writer.tensorboard import wire

steps = st.integers(-(2**62) + 1, 2**62 - 1)
times = st.floats(1, 4e9)
texts = st.text(min_size=1, max_size=200) | st.just('100%b "%s",\n')


@given(texts, texts, st.booleans(), st.lists(st.tuples(steps, times, st.floats()), min_size=1))
def test_a_batch_of_points_has_the_lines_of_their_records(tag, axis, is_renamed, rows):
    name = f"{tag} ({axis})" if is_renamed else tag
    lines = ScalarLineEncoder()([(tag, name, axis, *row) for row in rows]).split(b"\n")[:-1]

    for line, row in zip(lines, rows, strict=True):
        assert line + b"\n" == to_line(Record("scalar", tag, name, axis, *row), Path())
        assert repr(float(json.loads(line)["value"])) == repr(row[2])
        assert repr(from_line(line, Path(), Position()).value) == repr(row[2])


def test_a_config_keeps_integers_of_any_size():
    config = Record("config", "c", "c", "global_step", 0, 1.0, {"seed": 2**80 + 1})
    assert from_line(to_line(config, Path()), Path(), Position()).value == config.value


@given(times, steps, st.dictionaries(texts, st.floats(allow_nan=False), min_size=1))
@example(1.0, 0, {"overflows": -1e39})
def test_protobuf_reads_a_hand_built_event(time, step, scalars):
    values = [wire.scalar_head(tag) + wire.float32(value) for tag, value in scalars.items()]
    data = wire.scalars_event(time, step, values)
    event = Event.FromString(data[12:-4])

    assert struct.unpack("<Q", data[:8]) == (len(data) - 16,)
    assert (event.wall_time, event.step) == (time, step)
    with np.errstate(over="ignore"):
        expected = [(tag, float(np.float32(value))) for tag, value in scalars.items()]
    assert [(value.tag, value.simple_value) for value in event.summary.value] == expected


def test_one_call_can_hold_tags_at_different_steps(logger):
    logger.add_scalar("a", 1.0, 5)
    logger.add_scalars({"a": 2.0, "b%s": 3.0, "c": 4.0})
    logger.add_scalars({"a": 5.0, "b%s": 6.0}, 1)
    logger.flush()

    assert event_points("a") == [(1, 5.0)]
    assert event_points("b%s") == points("b%s") == [(0, 3.0), (1, 6.0)]
    first_line = (RUN / "experiment_logs.txt").read_text().splitlines()[0]
    assert first_line.endswith("[global_step 6]  a: 2  [global_step 0]  b%s: 3  c: 4")


def test_ten_thousand_tags(logger):
    for step in range(2):
        logger.add_scalars({f"tag/{n}": n + step / 2 for n in range(10_000)}, step)
    logger.flush()

    assert len(records(kind="scalar")) == 20_000
    assert event_points("tag/9999") == points("tag/9999") == [(0, 9999), (1, 9999.5)]


sizes = st.integers(1, 40)


@given(arrays.arrays(np.uint8, st.tuples(sizes, sizes, st.sampled_from([1, 3, 4]))), st.booleans())
def test_pillow_reads_the_same_pixels(levels, is_noisy):
    if is_noisy:
        levels = levels + np.random.default_rng(0).integers(0, 9, levels.shape, np.uint8)
    levels = levels[::-1]
    assert np.array_equal(pixels(png.encode(levels)).reshape(levels.shape), levels)


def test_a_large_snapshot_is_not_overwritten_by_a_later_one(logger):
    image = torch.zeros(3, 200, 300)
    for level in range(24):
        image[0], image[2, :, :100] = level / 255, 1
        logger.add_image("x", image.transpose(1, 2) if level % 2 else image)
        if level % 5 == 0:
            logger.flush()  # which frees buffers for the next
    logger.flush()

    for level, record in enumerate(records(kind="image")):
        found = pixels((RUN / record["path"]).read_bytes())
        found = found.swapaxes(0, 1) if level % 2 else found
        assert (found[:, :100] == [level, 0, 255]).all() and (found[:, 100:] == [level, 0, 0]).all()


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int16, np.int64])
@given(st.floats(-1e4, 1e4), st.floats(0, 1e4), st.integers(1, 100))
@example(-1, 2, 64)
@example(0, 100, 10)
@example(0.1, 0.7, 7)
def test_values_on_and_beside_the_edges_are_binned_as_numpy_bins_them(dtype, low, span, bins):
    low, high = np.array([low, low + span]).astype(dtype)
    even = np.linspace(float(low), float(high), bins + 1)
    near = even.astype(dtype)
    if near.dtype.kind == "f":
        near = np.concatenate([near, np.nextafter(near, low), np.nextafter(near, high)])

    for values in (near, np.tile(near, 600)):  # few and many are counted in different ways
        found = binning.histogram(values, bins)

        assert found["counts"] == np.histogram(values.astype(float), found["edges"])[0].tolist()
        assert sum(found["counts"]) == values.size
        assert low == high or found["edges"] == np.unique(even).tolist()


DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("bins", [64, 7, "tensorflow", [-math.inf, -1, 0, 2], [0.5, 1.0]], ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int32, torch.bool], ids=str)
def test_torch_and_numpy_bin_alike(device, bins, dtype):
    torch.manual_seed(0)
    parts = [(3 * torch.randn(70_000)).to(dtype), torch.empty(0), torch.tensor([2.0, 1.0, 0.0])]
    parts.append(torch.tensor([math.nan, math.inf, -math.inf]))
    expected = binning.histogram(
        torch.cat([part.double() for part in parts]).numpy(), to_bins(bins)
    )

    found = measure.joint_histogram([part.to(device) for part in parts], to_bins(bins))

    for key in ("sum", "sum_squares"):
        assert found.pop(key) == pytest.approx(expected.pop(key), rel=1e-12)
    assert found == expected


def test_skimming_the_records_gives_the_index_that_all_of_them_give(logger):
    for step in range(4):
        logger.log({'a,"step":': step, "b": 1 / (step + 1), "text": "x" if step < 2 else None})
        logger.add_scalar("b", -step, 10 + step)
        logger.add_scalar("axes", step, Step(f"axis {step % 2}", step))
        logger.add_image("image", np.eye(2))
    logger.close()
    (segment,) = RUN.glob("records.*")
    with segment.open("ab") as file:
        file.write(b'{"kind":"scalar","tag":"b","axis":"global_step","step":?}\n{"kind":"sca')
    (RUN / ".sglog/index.json").unlink()

    whole = Index()
    for record in journal.read(RUN):
        whole.apply(record)
        whole.end = record.position
    assert Index.load(RUN) == whole
    assert (whole.log_step, whole.scalars["b"], whole.media_files) == (4, -3, 4)


def test_a_logged_or_watched_tensor_can_still_be_resized(logger):
    model, image, count = torch.nn.Linear(2, 2), torch.ones(3, 200, 200), torch.tensor(1)
    logger.watch(model, log="all")
    model(torch.ones(2)).sum().backward()
    torch.optim.SGD(model.parameters(), 0.1).step()
    logger.add_image("image", image)
    logger.add_histogram("mask", mask := image > 0)
    logger.add_scalar("count", count)
    for tensor in (model.weight, model.weight.grad, image, mask, count):
        tensor.untyped_storage().resize_(0)
    logger.flush()

    assert (pixels((RUN / records(kind="image")[0]["path"]).read_bytes()) == 255).all()
    assert records(tag="gradients/weight")[0]["value"]["sum"] == 4
