"""The same seeded calls through torch's writer and sglog's, as TensorBoard's readers get them.

Each tolerance here is a difference that docs/porting.md lists.
"""

import inspect
import io
import random
import types
import wave

import numpy as np
import PIL.Image
import PIL.ImageSequence
import pytest
import torch
from matplotlib.figure import Figure
from readers import events, pixels, projector
from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer
from tensorboard.compat.proto.graph_pb2 import GraphDef
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData
from tensorboard.summary.writer import event_file_writer
from tensorboard.util.tensor_util import make_ndarray
from torch.utils import tensorboard as theirs

import sglog

WRITERS = {"torch": theirs.SummaryWriter, "sglog": sglog.SummaryWriter}


@pytest.fixture(autouse=True)
def ordered_files(monkeypatch):
    """torch numbers the files of one second, and TensorBoard would read number 10 before 9."""
    monkeypatch.setattr(event_file_writer, "_global_uid", event_file_writer.AtomicCounter(1000))


def read(folder):
    """Each series by its run and tag, from the loader behind `tensorboard --load_fast=false`."""
    runs = EventMultiplexer(size_guidance={"tensors": 0}).AddRunsFromDirectory(folder)
    runs.Reload()
    found = {}
    for run, held in runs.Runs().items():
        for tag in held["tensors"]:
            plugin = runs.SummaryMetadata(run, tag).plugin_data
            points = runs.Tensors(run, tag)
            found[run, tag] = types.SimpleNamespace(
                plugin=plugin.plugin_name,
                content=plugin.content,
                steps=[point.step for point in points],
                times=[point.wall_time for point in points],
                values=[point.tensor_proto for point in points],
            )
    return found


def same_picture(ours, torchs):
    ours, torchs = (PIL.Image.open(io.BytesIO(p[-1])).convert("RGBA") for p in (ours, torchs))
    np.testing.assert_allclose(np.asarray(ours), np.asarray(torchs), atol=1)  # torch truncates


def same_sound(ours, torchs):
    def samples(array):
        with wave.open(io.BytesIO(array.ravel()[0])) as file:
            return [file.getframerate(), *np.frombuffer(file.readframes(-1), "<i2")]

    np.testing.assert_allclose(samples(ours), samples(torchs), atol=1)


def same_histogram(ours, torchs):
    if len(torchs) > 512:  # ours then has several bins in each
        assert len(ours) <= 512
        assert (ours[0, 0], ours[-1, 1]) == (torchs[0, 0], torchs[-1, 1])
        below = np.interp(ours[:, 1], torchs[:, 1], torchs[:, 2].cumsum())
        np.testing.assert_allclose(ours[:, 2].cumsum(), below)
    else:
        np.testing.assert_allclose(ours, torchs, rtol=1e-6)


def same_numbers(ours, torchs):
    np.testing.assert_allclose(ours, torchs, rtol=1e-6)


def same_text(ours, torchs):
    assert ours.ravel().tolist() == torchs.ravel().tolist()


COMPARE = {"images": same_picture, "audio": same_sound, "histograms": same_histogram}
COMPARE |= {"scalars": same_numbers, "pr_curves": same_numbers, "text": same_text}


def run_both(script):
    for name, writer in WRITERS.items():
        torch.manual_seed(0)
        script(lambda writer=writer, name=name, **given: writer(name, **given))
    return read("sglog"), read("torch")


def assert_same(script, with_times=False):
    ours, torchs = run_both(script)
    assert torchs
    assert sorted(ours) == sorted(torchs)
    for key, expected in torchs.items():
        found = ours[key]
        assert (found.plugin, found.steps) == (expected.plugin, expected.steps), key
        assert not with_times or found.times == expected.times, key
        if found.plugin == "hparams":
            assert (
                len({str(HParamsPluginData.FromString(s.content)) for s in (found, expected)}) == 1
            )
        else:
            assert found.content == expected.content, key
        for our, their in zip(found.values, expected.values, strict=True):
            if found.plugin in COMPARE:
                COMPARE[found.plugin](make_ndarray(our), make_ndarray(their))
            else:
                assert our == their, key
    return ours


def test_each_public_method_has_torchs_arguments_in_its_order():
    def arguments(method):
        listed = inspect.signature(method).parameters.values()
        return [(p.name, p.default) for p in listed if p.kind is p.POSITIONAL_OR_KEYWORD]

    names = [n for n in vars(theirs.SummaryWriter) if n[0] != "_"] + ["__init__", "__exit__"]
    assert len(names) > 24
    for name in names:
        ours, torchs = (getattr(writer, name) for writer in WRITERS.values())
        assert arguments(ours) == arguments(torchs), name
    with sglog.SummaryWriter("a") as ours, theirs.SummaryWriter("b") as torchs:
        assert all(hasattr(ours, name) for name in vars(torchs))
        assert ours.default_bins == torchs.default_bins
        assert all(hasattr(ours.file_writer, n) for n in vars(theirs.FileWriter) if n[0] != "_")


def figure(slope):
    drawn = Figure(figsize=(1, 1))
    drawn.add_subplot().plot([0, slope])
    return drawn


def random_calls(rng):
    """One call of each form, by its tag: the method, and its arguments after the tag."""
    rand, size = torch.rand, rng.randint(2, 6)
    values = torch.randn(rng.choice([1, 7, 3000])) * 10 ** rng.randint(-3, 3)
    counts, edges = np.histogram(values.double(), 5)
    totals = [float(x) for x in (values.min(), values.max(), len(values), values.sum(), 1)]
    labels, scores = rand(40) > 0.5, rand(40)
    rows = [rand(5).numpy() for _ in range(6)]
    cloud = rand(size, 4, 3), (255 * rand(size, 4, 3)).int(), torch.randint(4, (size, 2, 3))
    return {
        "float": ("add_scalar", [rng.random()], {}),
        "int": ("add_scalar", [rng.randrange(9)], {}),
        "bool": ("add_scalar", [rng.random() > 0.5], {}),
        "nan": ("add_scalar", [float(rng.choice(["nan", "inf"]))], {}),
        "grad": ("add_scalar", [rand(1, 1, requires_grad=True) * 2], {}),
        "numpy": ("add_scalar", [np.float16(rng.random())], {}),
        "new": ("add_scalar", [rng.random()], {"new_style": True}),
        "double": ("add_scalar", [rng.random()], {"new_style": True, "double_precision": True}),
        "a/b": ("add_scalars", [{"train": rand(()), "x/y": rng.random()}], {}),
        "tensor": ("add_tensor", [rand(size, 2).to(rng.choice([torch.half, torch.int64]))], {}),
        "large tensor": ("add_tensor", [rand(70, 70)], {}),
        "weights": ("add_histogram", [values], {}),
        "positive": ("add_histogram", [values.abs().numpy()], {}),
        "few": ("add_histogram", [values], {"max_bins": rng.choice([7, 64, 300])}),
        "count": ("add_histogram", [values], {"bins": 20, "max_bins": rng.choice([None, 6])}),
        "rule": ("add_histogram", [rand(500)], {"bins": rng.choice(["auto", "sqrt"])}),
        "edges": ("add_histogram", [rand(50)], {"bins": [-1, 0, 0.1, 0.7, 2, 3]}),
        "counted": ("add_histogram_raw", [*totals, edges[1:].tolist(), counts.tolist()], {}),
        "chw": ("add_image", [rand(rng.choice([1, 2, 3, 4]), 5, 6)], {}),
        "clipped": ("add_image", [torch.randn(3, 5, 6) * 2], {}),
        "mask": ("add_image", [torch.randint(3, (5, 6))], {"dataformats": "HW"}),
        "hwc": ("add_image", [(255 * rand(5, 6, 3)).byte().numpy()], {"dataformats": "HWC"}),
        "wh": ("add_image", [rand(5, 6) > 0.5], {"dataformats": "WH"}),
        "batch": ("add_images", [rand(rng.randint(1, 11), rng.choice([1, 3]), 4, 5)], {}),
        "nhwc": ("add_image", [rand(size, 4, 5, 3)], {"dataformats": "NHWC"}),
        "single": ("add_images", [rand(3, 4, 5)], {"dataformats": "CHW"}),
        "sound": ("add_audio", [rand(1, 90) * 2 - 1], {"sample_rate": 8000}),
        "notes": ("add_text", [f"| a |\n|-|\n| *{size}* ü |"], {}),
        "pr": ("add_pr_curve", [labels, scores], {"num_thresholds": 300}),
        "weighted": ("add_pr_curve", [labels, scores], {"weights": rand(40).numpy()}),
        "pr raw": ("add_pr_curve_raw", rows, {"num_thresholds": 5}),
        "mesh": ("add_mesh", cloud, {"config_dict": {"camera": {"cls": "PerspectiveCamera"}}}),
        "points": ("add_mesh", [rand(1, 9, 3)], {}),
    }


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_random_calls_at_any_steps_and_times(seed, warnings):
    def script(open_writer):
        rng = random.Random(seed)
        for _ in range(2):  # the second adds to the folder
            with open_writer() as writer:
                for _ in range(2):
                    for tag, (method, arguments, keywords) in random_calls(rng).items():
                        step = rng.choice([0, 0, 1, 2.9, np.int64(5), torch.tensor(3), -4])
                        when = {"global_step": step, "walltime": rng.uniform(0, 2e9)}
                        getattr(writer, method)(tag, *arguments, **keywords, **when)

    assert_same(script, with_times=True)
    assert all("went back from step" in warning for warning in warnings())


def test_steps_that_start_again_at_each_epoch_lose_no_point():
    def script(open_writer):
        for _ in range(2):
            with open_writer() as writer:
                for step in [0, 1, 2, 0, 1, 1]:
                    writer.add_scalar("loss", torch.rand(()), step)

    assert len(assert_same(script)[".", "loss"].steps) == 12


def test_no_step_means_the_next_one_where_torch_takes_0():
    def script(open_writer):
        with open_writer() as writer:
            for value in (3, 2, 1):
                writer.add_scalar("loss", value)
                writer.add_scalars("both", {"a": value})

    ours, torchs = run_both(script)
    assert ours.keys() == torchs.keys() == {(".", "loss"), ("both_a", "both")}
    for key in ours:
        assert (ours[key].steps, torchs[key].steps) == ([0, 1, 2], [0, 0, 0])
        assert ours[key].values == torchs[key].values


def test_purge_step():
    def script(open_writer):
        for launch, (purge_step, steps) in enumerate([(0, range(6)), (3, [3])]):
            with open_writer(purge_step=purge_step) as writer:
                for step in steps:
                    writer.add_scalar("loss", launch, step)
                    writer.add_scalar(f"only in {launch}", 1, step)

    ours = assert_same(script)
    assert (ours[".", "loss"].steps, ours[".", "only in 0"].steps) == ([0, 1, 2, 3], [0, 1, 2])
    assert [event.step for event in events("sglog").Scalars("only in 0")] == [0, 1, 2]


def test_hparams_layouts_figures_and_events_of_the_scripts_own(warnings):
    def script(open_writer):
        with open_writer() as writer:
            writer.add_hparams({"early": 1}, {"loss": 0}, run_name="before the curve")
            for trial, name in enumerate(["first", "deep/er"]):
                given = {"lr": 0.1 * trial, "on": True, "act": "relu", "no": None, "n": 3}
                given |= {"t": torch.tensor([2.0]).double(), "clip": float("inf")}
                domains = {"act": ["relu", "tanh"], "n": [3, 4]}
                writer.add_hparams(given, {"acc": torch.rand(())}, domains, name, 7)
            writer.add_custom_scalars({"c": {"m": ["Multiline", ["a.*"]]}})
            writer.add_custom_scalars_marginchart(["a", "b", "c"], "d", "e")
            writer.add_custom_scalars_multilinechart(["a", "b"])
            writer.add_figure("one", figure(1), 0)
            writer.add_figure("two", [figure(1), figure(-1)], 0)
            for part in theirs.summary.hparams({"own": 1}, {"loss": 0}):
                writer.file_writer.add_summary(part)
            writer._get_file_writer().add_summary(theirs.summary.scalar("loss", 0.5), 3)

    assert len(assert_same(script)) == 19
    assert not warnings()


def test_embeddings():
    def script(open_writer):
        with open_writer() as writer:
            images = torch.rand(4, 3, 6, 6)
            writer.add_embedding(torch.rand(4, 3), ["a", 2, 0.5, True], images, 5, "e")
            writer.add_embedding(torch.rand(2, 3), [("a", 1), ("b", 2)], None, 1, "e", ["x", "y"])
            writer.add_embedding(np.eye(3))

    assert run_both(script) == ({}, {})
    ours, torchs = projector("sglog"), projector("torch")
    assert ours.keys() == torchs.keys() == {"e:00005", "e:00001", "default:00000"}
    for name, expected in torchs.items():
        assert (ours[name].vectors, ours[name].metadata) == (expected.vectors, expected.metadata)
    np.testing.assert_allclose(ours["e:00005"].sprite, torchs["e:00005"].sprite, atol=1)


def graph_in(folder):
    return [(n.name, n.op, list(n.input)) for n in GraphDef.FromString(events(folder)._graph).node]


def test_a_models_graph(capsys):
    def script(open_writer):
        with open_writer() as writer:
            writer.add_graph(torch.nn.Bilinear(2, 3, 1), [torch.ones(1, 2), torch.ones(1, 3)])

    ours, torchs = run_both(script)
    assert list(ours) == [(".", "__run_graph__")] and ours.keys() <= torchs.keys()
    assert graph_in("sglog") == graph_in("torch")
    with sglog.SummaryWriter() as writer:
        writer.add_graph(torch.nn.ReLU(), torch.ones(1), verbose=True)
    assert "aten::relu(input/" in capsys.readouterr().out


def test_an_onnx_graph():
    onnx = pytest.importorskip("onnx")
    x, y = (onnx.helper.make_tensor_value_info(name, 1, [2]) for name in "xy")
    graph = onnx.helper.make_graph([onnx.helper.make_node("Relu", ["x"], ["y"])], "g", [x], [y])
    onnx.save(onnx.helper.make_model(graph), "model.onnx")
    for name, writer_class in WRITERS.items():
        with writer_class(name) as writer:
            writer.add_onnx_graph("model.onnx")
    assert ("y", "Relu", ["x"]) in graph_in("sglog") == graph_in("torch")


@pytest.mark.parametrize("count", [1, 2, 3, 5, 8])
def test_a_batch_of_clips_is_laid_out_as_torch_would(count):
    """torch writes its GIF with moviepy 1, so the frames that it would pass are compared."""
    clips = torch.randint(-1, 3, (count, 2, 3, 4, 5), generator=torch.manual_seed(count)).float()
    with sglog.SummaryWriter("sglog") as writer:
        writer.add_video("clip", clips, 0, 10)
    gif = PIL.Image.open(io.BytesIO(events("sglog").Images("clip")[0].encoded_image_string))
    assert gif.info["duration"] == 100
    frames = [np.asarray(frame.convert("RGB")) for frame in PIL.ImageSequence.Iterator(gif)]
    expected = theirs._utils._prepare_video(clips.numpy()).clip(0, 1) * 255
    np.testing.assert_array_equal(frames, expected)


@pytest.mark.parametrize("rescale", [1, 1.5])
def test_boxes_are_where_torch_draws_them(rescale):
    def script(open_writer):
        with open_writer() as writer:
            box = torch.tensor([[60.0, 100, 200, 300, 0.9]])
            writer.add_image_with_boxes("x", torch.zeros(3, 400, 500), box, 1, rescale=rescale)

    drawn = [pixels(make_ndarray(found[".", "x"].values[0])[-1]) for found in run_both(script)]
    assert drawn[0].shape == drawn[1].shape
    ours, torchs = (PIL.Image.fromarray(picture).getbbox() for picture in drawn)
    np.testing.assert_allclose(ours, torchs, atol=5 * rescale)  # torch's lines are thicker
