"""W&B's own media objects, as values of a logger that is not W&B's."""

import io
import json
import wave
from pathlib import Path

import numpy as np
import PIL.Image
import plotly.graph_objects as go
import pytest
import torch
import wandb
from readers import RUN, array_of, events, last_data, last_file, last_value, pixels, records
from samples import execute, sample
from wandb_values import BOXES, FRAMES, MASK, PIXELS, POINTS, TETRAHEDRON, TONE, gif_file, wav_file

import sglog
from sglog.values import mp4, wandb_internals


def test_an_image_keeps_its_pixels_caption_and_step(logger):
    logger.log({"x": wandb.Image(PIXELS, caption=7)}, step=3)
    assert (pixels(last_file(logger)) == PIXELS).all()
    (shown,) = events().Images("x")
    assert shown.step == 3 and (pixels(shown.encoded_image_string) == PIXELS).all()
    assert records()[-1]["meta"]["caption"] == "7"


def test_an_image_of_a_tensor_or_a_file_is_what_wandb_made_of_it(logger):
    PIL.Image.fromarray(PIXELS).save("cat.jpg")
    for image in wandb.Image("cat.jpg"), wandb.Image(torch.tensor(PIXELS).permute(2, 0, 1)):
        logger.add_image("x", image)
        assert (pixels(last_file(logger)) == np.asarray(image.image)).all()


def test_boxes_and_masks_keep_their_layers_and_names(logger):
    names = {0: "road", 1: "car", 2: "bus"}
    masks = {"truth": {"mask_data": MASK, "class_labels": names}}
    boxes = {"guess": {"box_data": BOXES, "class_labels": names}}
    logger.log({"x": wandb.Image(PIXELS, boxes=boxes, masks=masks)})
    held = last_data(logger)
    assert held["boxes"]["guess"]["boxes"].tolist() == [[1, 2, 7, 5], [2, 1.5, 6, 4.5]]
    assert held["boxes"]["guess"]["labels"].tolist() == [1, 2]
    assert (held["masks"]["truth"] == MASK).all() and held["class_names"] == names


def test_layers_that_name_one_id_differently_lose_no_name(logger):
    masks = {name: {"mask_data": MASK, "class_labels": {1: name}} for name in ("sky", "sea")}
    boxes = {"b": {"box_data": BOXES, "class_labels": {1: "car", 2: "bus"}}}
    logger.log({"x": wandb.Image(PIXELS, boxes=boxes, masks=masks)})
    held = last_data(logger)
    assert held["class_names"][1] == "sky / sea"
    assert held["boxes"]["b"]["labels"].tolist() == ["car", "bus"]


def test_layers_in_wandbs_form_do_not_take_the_names_of_the_picture(logger):
    boxes = {"b": {"box_data": BOXES, "class_labels": {1: "car", 2: "bus"}}}
    logger.add_image("x", PIXELS, "HWC", boxes=boxes, masks=MASK, class_names=list("abc"))
    held = last_data(logger)
    assert held["class_names"] == dict(enumerate("abc"))
    assert held["boxes"]["b"]["labels"].tolist() == ["car", "bus"]


def test_a_list_of_images_is_a_grid_and_one_of_other_media_is_numbered(logger):
    images = [wandb.Image(PIXELS, caption=text) for text in "ab"]
    logger.log({"x": images, "clip": [wandb.Video(gif_file(), format="gif")] * 2})
    logger.flush()
    kinds = {record["tag"]: record["kind"] for record in records()}
    assert kinds == {"x": "image", "clip_0": "video", "clip_1": "video"}
    assert records(tag="x")[0]["meta"]["captions"] == ["a", "b"]


def test_a_table_is_a_snapshot_with_its_media(logger):
    cells = [wandb.Image(PIXELS), wandb.Audio(wav_file()), wandb.Video(gif_file(), format="gif")]
    table = wandb.Table(["n", "image", "sound", "clip", "page"])
    table.add_data(np.float32(0.5), *cells, wandb.Html("<b>é</b>"))
    logger.log({"x": table})
    table.add_data(2, *cells, wandb.Html("later"))
    held = last_data(logger)
    ((number, *media),) = held["rows"]
    assert (held["columns"], number) == (table.columns, 0.5)
    assert [cell["kind"] for cell in media] == ["image", "audio", "video", "html"]
    image, _, clip, page = ((RUN / cell["file"]).read_bytes() for cell in media)
    assert (pixels(image) == PIXELS).all()
    assert (clip, page) == (Path(gif_file()).read_bytes(), "<b>é</b>".encode())


def test_a_histogram_keeps_its_bins(logger):
    logger.log({"x": wandb.Histogram(np_histogram=([1, 0, 3], [0, 1, 2, 10]))})
    held = last_value(logger)
    assert (held["counts"], held["edges"], held["count"]) == ([1, 0, 3], [0, 1, 2, 10], 4)
    assert events().Histograms("x")[0].histogram_value.bucket == [1, 0, 3]


def test_a_density_keeps_its_fractions(logger):
    counts, edges = np.histogram([0, 1, 1, 4], 2, density=True)
    logger.log({"x": wandb.Histogram(np_histogram=(counts, edges))})
    assert last_value(logger)["counts"] == counts.tolist()


def test_a_gif_is_kept_as_it_is_though_its_file_is_then_overwritten(logger):
    data = Path(gif_file()).read_bytes()
    logger.log({"x": wandb.Video("clip.gif", format="gif")})
    Path("clip.gif").write_bytes(b"")
    assert last_file(logger) == data == events().Images("x")[0].encoded_image_string


def test_an_mp4_is_kept_and_tensorboard_gets_a_gif_of_it(logger, warnings):
    Path("clip.mp4").write_bytes(data := mp4.encode(FRAMES, 5))
    logger.log({"x": wandb.Video("clip.mp4", format="mp4")})
    clip = PIL.Image.open(io.BytesIO(last_file(logger)))
    assert (clip.n_frames, clip.info["duration"], warnings()) == (len(FRAMES), 200, [])
    assert [path.read_bytes() for path in RUN.rglob("*.mp4")] == [data]


def test_a_clip_that_cannot_be_decoded_is_kept_with_a_warning(logger, warnings):
    Path("clip.webm").write_bytes(b"no clip")
    logger.log({"x": wandb.Video("clip.webm", format="webm")})
    logger.flush()
    assert [path.read_bytes() for path in RUN.rglob("*.webm")] == [b"no clip"]
    assert ["cannot be decoded" in text for text in warnings()] == [True]


@pytest.mark.parametrize("source", ["wav", "samples", "flac"])
def test_audio_keeps_its_samples_and_rate(logger, source):
    if source == "flac":
        pytest.importorskip("soundfile").write("tone.flac", TONE, 8000)
    elif source == "samples":
        pytest.importorskip("soundfile")
    data = {"wav": wav_file(), "samples": TONE, "flac": "tone.flac"}[source]
    logger.log({"x": wandb.Audio(data, sample_rate=8000)})
    with wave.open(io.BytesIO(last_file(logger))) as file:
        assert (file.getframerate(), file.getnchannels()) == (8000, 2)
        assert np.abs(np.frombuffer(file.readframes(999), np.int16) - TONE.ravel()).max() <= 1


def test_only_html_is_marked_as_a_page(logger):
    logger.log({"page": wandb.Html("<p>hi</p>"), "text": "<p>hi</p>"})
    logger.flush()
    held = [(record["value"], "html" in record.get("meta", {})) for record in records()]
    assert held == [("<p>hi</p>", True), ("<p>hi</p>", False)]
    assert b"<p>hi</p>" in array_of(events().Tensors("page")[0]).item()


def test_plotly_keeps_its_traces(logger):
    logger.log({"x": wandb.Plotly(go.Figure(go.Bar(x=["a", "b"], y=[1, 2])))})
    assert last_data(logger)["data"] == [{"type": "bar", "x": ["a", "b"], "y": [1, 2]}]


@pytest.mark.parametrize("columns", [3, 4, 6])
def test_a_point_cloud_keeps_its_points_and_colours(logger, columns):
    logger.log({"x": wandb.Object3D(POINTS[:, :columns])})
    held = last_data(logger)
    assert held["vertices"].tolist() == POINTS[:, :3].tolist()
    assert ("colors" in held) == (columns > 3)
    assert columns < 6 or held["colors"].tolist() == POINTS[:, 3:].tolist()


@pytest.mark.parametrize("file_type", ["obj", "glb", "stl"])
def test_a_mesh_file_keeps_its_triangles(logger, file_type):
    Path("shape.obj").write_text(TETRAHEDRON)
    if file_type != "obj":
        pytest.importorskip("trimesh").load("shape.obj").export(f"shape.{file_type}")
    logger.log({"x": wandb.Object3D(f"shape.{file_type}")})
    held = last_data(logger)
    assert held["vertices"][held["faces"]].shape == (4, 3, 3)
    assert held["vertices"][held["faces"][0]].tolist() == [[0, 0, 0], [1, 0, 0], [0, 1, 0]]


TABLE = {"columns": ["a", "b"], "data": [[1, 2], [2, 5], [3, 4]]}
SCORES = [[0.9, 0.1], [0.3, 0.7], [0.6, 0.4]]
CHARTS = {
    "line": lambda: wandb.plot.line(wandb.Table(**TABLE), "a", "b", title=r"$\no$"),
    "scatter": lambda: wandb.plot.scatter(wandb.Table(**TABLE), "a", "b"),
    "bar": lambda: wandb.plot.bar(wandb.Table(**TABLE), "a", "b"),
    "histogram": lambda: wandb.plot.histogram(wandb.Table(**TABLE), "b"),
    "line_series": lambda: wandb.plot.line_series([0, 1], [[1, 2], [2, 1]], ["up", "down"]),
    "roc_curve": lambda: wandb.plot.roc_curve([0, 1, 1], SCORES),
    "confusion_matrix": lambda: wandb.plot.confusion_matrix(y_true=[0, 1], preds=[1, 1]),
}


@pytest.mark.parametrize("name", CHARTS)
def test_a_chart_is_drawn_and_keeps_its_table(logger, name):
    logger.add("x", chart := CHARTS[name]())
    assert last_data(logger)["rows"] == [list(row) for row in chart.table.data]
    assert pixels(events().Images("x")[0].encoded_image_string).std() > 5


def test_a_chart_of_an_unknown_preset_is_its_table(logger):
    logger.log({"x": wandb.plot_table("me/mine", wandb.Table(**TABLE), {"x": "a"})})
    assert json.loads(last_file(logger))["rows"] == TABLE["data"]


def test_what_has_no_kind_is_refused_by_name(logger):
    Path("water.pdb").write_text("END\n")
    with pytest.raises(TypeError, match=r"log\('x'\): got a wandb.Molecule"):
        logger.log({"x": wandb.Molecule("water.pdb"), "loss": 1})
    with pytest.raises(TypeError, match=r"row 0 of 'm'.*Molecule"):
        logger.add_table("x", [{"m": wandb.Molecule("water.pdb")}])
    sound = wandb.Audio(wav_file())
    Path(wav_file()).unlink()
    with pytest.raises(ValueError, match=r"cannot read the file of a wandb\.Audio"):
        logger.log({"x": sound})
    logger.flush()
    assert [record["tag"] for record in records()] == ["loss"]


def test_a_client_that_is_built_otherwise_costs_only_what_is_private(logger, warnings):
    wandb_internals._warn_once.cache_clear()
    image = wandb.Image(PIXELS, caption="lost")
    del image._boxes, image._caption
    for _ in range(2):
        logger.log({"x": image})
    assert (pixels(last_file(logger)) == PIXELS).all()
    assert ["not built as expected" in text for text in warnings()] == [True, True]


def test_the_manuals_sample(logger):
    model, picture = torch.nn.Linear(2, 2), PIL.Image.fromarray(PIXELS)
    scheduler = torch.optim.lr_scheduler.StepLR(torch.optim.SGD(model.parameters(), 0.1), 1)
    given = {"loss": model.bias.sum(), "first": picture, "second": picture, "model": model}
    given |= {"scheduler": scheduler, "iou_per_class": torch.ones(2), "wandb": wandb}
    execute(sample("values.md", "get_last_lr"), logger=logger, **given)
    logger.flush()
    assert {record["tag"]: record["kind"] for record in records(step=3)} == {
        **dict.fromkeys(["loss", "lr", "iou/0", "iou/1"], "scalar"),
        "samples": "image",
        "weights": "histogram",
        "phase/name": "text",
        "mistakes": "table",
    }


def test_an_override_is_given_the_object_of_its_kind():
    class Listening(sglog.TensorBoardLogger):
        def add_audio(self, tag, audio, global_step=None, **options):
            heard.append((tag, audio, global_step))
            super().add_audio(tag, audio, global_step, **options)

    heard, sound = [], wandb.Audio(wav_file())
    with Listening() as logger:
        logger.log({"x": sound}, step=4)
    assert heard == [("x", sound, 4)]
    assert [(record["kind"], record["step"]) for record in records()] == [("audio", 4)]
