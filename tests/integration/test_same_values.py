"""What is logged is what the records, TensorBoard and W&B each hold."""

import io
import json
import math
import wave

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from PIL import Image, ImageSequence
from readers import (
    RUN,
    event_points,
    events,
    pixels,
    points,
    records,
    wandb_axis,
    wandb_media,
    wandb_points,
    wandb_text,
)

import sglog
from sglog import EpochNumber, GlobalBatchStepNumber, Step


@pytest.fixture
def logger(wandb_server):
    with sglog.WandbLogger(strict=True) as logger:
        yield logger


@pytest.fixture
def finish(logger, wandb_server):
    """Closes the logger, and returns the run as the W&B server has it."""

    def finish():
        logger.close()
        (run,) = wandb_server.runs
        return run

    return finish


def assert_curves(run, expected, axis="global_step"):
    accumulator = events()
    for tag, curve in expected.items():
        np.testing.assert_equal(points(tag), curve, tag)
        sent = [(step, float(value)) for step, value in wandb_points(run, tag, axis)]
        np.testing.assert_array_equal(sent, curve, tag)
        assert wandb_axis(run, tag) == axis
        with np.errstate(over="ignore"):
            as_float32 = [(step, float(np.float32(value))) for step, value in curve]
        shown = [(event.step, event.value) for event in accumulator.Scalars(tag)]
        np.testing.assert_equal(shown, as_float32, tag)


def same_file(run, tag):
    """The one encoded image or clip, after checking that all three places have those bytes."""
    (record,) = records(tag=tag)
    data = (RUN / record["path"]).read_bytes()
    assert [event.encoded_image_string for event in events().Images(tag)] == [data]
    assert wandb_media(run, tag) == [data]
    return data


def test_batch_and_epoch_metrics_keep_all_points(logger, finish):
    for batch in range(6):
        logger.add_scalar("loss", batch / 2, GlobalBatchStepNumber(batch))
        if batch % 3 == 2:
            logger.add_scalar("accuracy", batch, EpochNumber(batch // 3))
    logger.add_scalar("seen", 1, Step("tokens", 2**40))
    run = finish()
    assert_curves(run, {"loss": [(n, n / 2) for n in range(6)]}, "global_batch_step")
    assert_curves(run, {"accuracy": [(0, 2), (1, 5)]}, "epoch")
    assert_curves(run, {"seen": [(2**40, 1)]}, "tokens")


def test_steps(logger, finish):
    logger.add_scalar("after", 1, 5)
    logger.add_scalar("after", 2)
    logger.add_scalar("fresh", 1)
    logger.add_scalar("whole", 1, 4096.0)
    logger.add_scalar("whole", 2, torch.tensor([4097]))
    logger.add_scalar("whole", 3, np.uint64(4098))
    logger.log({"a": 1}, commit=False)
    logger.log({"b": 2})
    logger.log({"a": 3, "b": 4, "skipped": None})
    assert_curves(
        finish(),
        {
            "after": [(5, 1), (6, 2)],
            "fresh": [(0, 1)],
            "whole": [(4096, 1), (4097, 2), (4098, 3)],
            "a": [(0, 1), (1, 3)],
            "b": [(0, 2), (1, 4)],
        },
    )


class ArrayLike:
    def __array__(self, dtype=None, copy=None):
        return np.array(2.5)


def test_numbers_of_every_type(logger, finish):
    cases = {
        "bfloat16 large": (torch.tensor(1e5, dtype=torch.bfloat16), 99840),
        "bfloat16 small": (torch.tensor(1e-9, dtype=torch.bfloat16), 137 * 2.0**-37),
        "float8": (torch.tensor(0.5).to(torch.float8_e4m3fn), 0.5),
        "float32": (np.float32(1), 1),
        "int64": (np.int64(1), 1),
        "bool": (torch.tensor(True), 1),
        "grad": (torch.ones(1, 1, requires_grad=True) * 3, 3),
        "array-like": (ArrayLike(), 2.5),
        "float64": (0.1 + 2**-50, 0.1 + 2**-50),
        "huge": (1e300, 1e300),
        "nan": (math.nan, math.nan),
        "inf": (math.inf, math.inf),
        "-inf": (-math.inf, -math.inf),
    }
    for tag, (value, _) in cases.items():
        logger.add_scalar(tag, value, 0)
    assert_curves(finish(), {tag: [(0, number)] for tag, (_, number) in cases.items()})


def test_tags_keep_their_spelling_and_never_merge(logger, finish):
    tags = [
        "acc %",
        "acc #",
        "Val mAP",
        "a.b",
        "a",
        "a/b",
        "a*",
        "*",
        "a*b",
        "损失",
        "../x",
        " ",
        "A",
    ]
    logger.add_scalars({tag: number for number, tag in enumerate(tags)}, 0)
    logger.add_scalars({"train": {"loss": 1}, 0: 2}, 0)
    expected = {tag: [(0, number)] for number, tag in enumerate(tags)}
    assert_curves(finish(), {**expected, "train/loss": [(0, 1)], "0": [(0, 2)]})
    assert len(list(RUN.glob("events.out.tfevents.*"))) == 1


def test_tags_that_wandb_reserves_or_uses_as_an_axis(logger, finish):
    logger.add_scalars({"_step": 7, "_step_": 8, "_runtime": 9, "global_step": 10, "x": 11}, 3)
    run = finish()
    assert [wandb_points(run, key) for key in ("_step_", "_step__", "_runtime_", "x")] == [
        [(3, 7)],
        [(3, 8)],
        [(3, 9)],
        [(3, 11)],
    ]
    assert wandb_points(run, "global_step", "global_step (axis)") == [(3, 10)]
    assert event_points("_step") == [(3, 7)]


def test_one_tag_for_two_kinds_or_axes(logger, finish):
    logger.add_scalar("x", 1, 900)
    logger.add_scalar("x", 2, EpochNumber(0))
    logger.add_image("x", np.zeros((2, 2)))
    run = finish()
    assert event_points("x") == wandb_points(run, "x") == [(900, 1)]
    assert event_points("x (epoch)") == wandb_points(run, "x (epoch)", "epoch") == [(0, 2)]
    assert len(events().Images("x (image)")) == len(wandb_media(run, "x (image)")) == 1


FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
INTEGERS = [torch.uint8, torch.int16, torch.int32, torch.int64]


def test_any_tag_dtype_and_shape_of_a_number(logger, finish):
    expected = {}

    @settings(max_examples=150)
    @given(
        st.text(min_size=1, max_size=20),
        st.floats() | st.integers(0, 255),
        st.data(),
        st.integers(0, 3),
        st.integers(-5, 2**50),
    )
    def log(text, number, data, ndim, step):
        dtype = data.draw(st.sampled_from(INTEGERS if isinstance(number, int) else FLOATS))
        tensor = torch.tensor(number, dtype=torch.float64).to(dtype).reshape([1] * ndim)
        tag = f"{text}{len(expected)};"
        logger.add_scalar(tag, tensor, step)
        expected[tag] = [(step, tensor.double().item())]

    log()
    assert len(expected) > 50
    assert_curves(finish(), expected)


def test_any_layout_dtype_and_tag_of_an_image(logger, finish):
    expected = {}

    @settings(max_examples=40)
    @given(
        st.text(min_size=1, max_size=300),
        st.permutations("HWC"),
        st.tuples(st.integers(1, 5), st.integers(1, 5), st.sampled_from([1, 3, 4])),
        st.sampled_from([torch.float16, torch.float32, torch.float64, *INTEGERS]),
        st.booleans(),
    )
    def log(text, layout, shape, dtype, as_numpy):
        levels = np.random.default_rng(len(expected)).integers(0, 256, shape, np.uint8)
        image = torch.from_numpy(levels).double() / (255 if dtype.is_floating_point else 1)
        image = image.to(dtype).permute(["HWC".index(axis) for axis in layout])
        tag = f"{text}{len(expected)};"
        logger.add_image(tag, image.numpy() if as_numpy else image, "".join(layout))
        expected[tag] = levels

    log()
    run = finish()
    for tag, levels in expected.items():
        np.testing.assert_array_equal(pixels(same_file(run, tag)).reshape(levels.shape), levels)


def test_pictures(logger, finish, tmp_path):
    ramp = np.arange(96, dtype=np.uint8).reshape(4, 8, 3)
    figure = Figure(figsize=(2, 1), dpi=100)
    figure.subplots().plot([1, 2, 3])
    logger.add_image("grey", torch.full((3, 8, 8), 0.5), caption="<b>half</b>")
    logger.add_image("wide", ramp[:, :, ::-1], "HWC")
    logger.add_image("../../../../../../../pil", Image.fromarray(ramp))
    logger.add_images("grid", torch.ones(10, 1, 2, 3))
    logger.add_figure("figure", figure)
    run = finish()
    assert (pixels(same_file(run, "grey")) == 128).all()
    assert run.history[0]["grey"]["caption"] == "<b>half</b> (global_step 0)"
    np.testing.assert_array_equal(pixels(same_file(run, "wide")), ramp[:, :, ::-1])
    np.testing.assert_array_equal(pixels(same_file(run, "../../../../../../../pil")), ramp)
    grid = pixels(same_file(run, "grid"))
    assert (grid.shape, np.count_nonzero(grid)) == ((4, 24), 60)
    plot = pixels(same_file(run, "figure"))
    assert plot.shape[:2] == (100, 200)
    assert plot.std() > 0
    assert not any(".." in name for name in run.files)
    assert [path.name for path in tmp_path.iterdir()] == ["runs"]


def test_video_plays_every_frame(logger, finish):
    logger.add_video("clip", torch.rand(1, 4, 3, 8, 8), fps=5)
    logger.add_video("fade", torch.arange(3).view(3, 1, 1, 1).expand(3, 1, 2, 2) * 100)
    run = finish()
    clip = Image.open(io.BytesIO(same_file(run, "clip_0")))
    assert (clip.n_frames, clip.size, clip.info["duration"]) == (4, (8, 8), 200)
    frames = ImageSequence.Iterator(Image.open(io.BytesIO(same_file(run, "fade"))))
    assert [frame.convert("L").getpixel((0, 0)) for frame in frames] == [0, 100, 200]


def test_wandb_plays_the_mp4_of_a_video(logger, finish):
    logger.add_video("clip", torch.rand(4, 3, 8, 8), format="mp4")
    run = finish()
    assert wandb_media(run, "clip") == [sglog.read_run(RUN).media("clip").read()]
    assert [row["clip"]["path"][-4:] for row in run.history if "clip" in row] == [".mp4"]


def test_audio(logger, finish):
    logger.add_audio("tone", torch.tensor([[0, 1, -1], [0.5, 0, 0]]), sample_rate=8000)
    (data,) = wandb_media(finish(), "tone")
    assert events().Audio("tone")[0].encoded_audio_string == data
    with wave.open(io.BytesIO(data)) as file:
        assert (file.getframerate(), file.getnchannels()) == (8000, 2)
        samples = np.frombuffer(file.readframes(9), np.int16)
    assert samples.tolist() == [0, 16384, 32767, 0, -32767, 0]


def test_histograms_count_what_is_not_finite(logger, finish):
    logger.add_histogram("some", [1, 2, math.nan], bins=2)
    logger.add_histogram("none", [math.nan, math.nan])
    run = finish()
    (record,) = records(tag="some")
    assert (record["value"]["counts"], record["value"]["edges"]) == ([1, 1], [1, 1.5, 2])
    ((_, sent),) = wandb_points(run, "some")
    assert (sent["values"], sent["bins"]) == ([1, 1], [1, 1.5, 2])
    shown = events().Histograms("some")[0].histogram_value
    assert (shown.bucket, [shown.min, *shown.bucket_limit]) == ([1, 1], [1, 1.5, 2])
    for tag, count in {"some/non_finite": 1, "none/non_finite": 2}.items():
        assert event_points(tag) == wandb_points(run, tag) == [(0, count)]


def test_text_table_and_graph(logger, finish, wandb_server):
    text = "a*b*c __init__ <b> é\n  ``` &amp; /etc/passwd"
    logger.add_text("note", text)
    logger.add_table("../table", [{"word": "<i>", "n": torch.tensor(1)}, {"word": 2.5}])
    logger.add_model_graph("model", torch.nn.Linear(2, 3), torch.ones(1, 2))
    run = finish()
    assert wandb_text(run, "note") == [records(tag="note")[0]["value"]] == [text]
    assert text in events().Tensors("note")[0].tensor_proto.string_val[0].decode()
    sent = json.loads(wandb_media(run, "../table")[0])
    assert sent == {"columns": ["word", "n"], "data": [["<i>", 1], [2.5, None]]}
    assert [artifact.type for artifact in wandb_server.artifacts] == ["run_table"]
    assert wandb_text(run, "model") == ["Linear(in_features=2, out_features=3, bias=True)"]
    assert "aten::linear" in {node.op for node in events().Graph().node}


def test_config(logger, finish):
    config = {"lr": 0.1, "sizes": [1, 2], "net": {"api_key": "hush"}, "ref": "wandb-artifact://x"}
    logger.add_config("hyper_params", config)
    logger.add_config("data", {"lr": 5, "name": "digits"})
    run = finish()
    masked = {**config, "net": {"api_key": "***"}}
    assert json.loads((RUN / "config.json").read_text())["hyper_params"] == masked
    assert run.config == {**masked, "ref": " wandb-artifact://x", "data/lr": 5, "name": "digits"}
    assert not any(b"hush" in path.read_bytes() for path in RUN.rglob("*") if path.is_file())


def test_add_and_log_pick_the_kind(logger, finish):
    values = {"n": 1, "text": "a", "image": Image.new("L", (2, 2)), "many": torch.ones(9)}
    logger.log({"log": values})
    for tag, value in values.items():
        logger.add(f"add/{tag}", value)
    keys = {key for row in finish().history for key in row}
    kinds = ["scalar", "text", "image", "histogram"]
    for how in ("log", "add"):
        assert [r["kind"] for tag in values for r in records(tag=f"{how}/{tag}")] == kinds
    assert {f"{how}/{tag}" for how in ("log", "add") for tag in values} <= keys
