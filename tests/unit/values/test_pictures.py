"""Pictures with boxes and masks, grids with captions, and media in table cells."""

import io
import json
import math
import pickle
import threading

import numpy as np
import PIL.Image
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from matplotlib.figure import Figure
from readers import RUN, events, last_file, pixels, records

import sglog
from sglog import Boxes, Image
from sglog.values.encoders import cells
from sglog.values.encoders.images import image_payload
from sglog.values.pictures import drawing, files
from sglog.values.pictures.drawing import class_colour

BLACK = np.zeros((3, 256, 300), np.uint8)
SMALL = np.zeros((3, 6, 8), np.uint8)
IDS = np.arange(48).reshape(6, 8) % 3
ONE_HOT = np.eye(4)[IDS].transpose(2, 0, 1)


def drawn(picture=BLACK, **layers):
    return pixels(image_payload(picture, **layers).encode().data)


def is_tinted(pixel, class_id):
    return np.abs(pixel - np.array(class_colour(class_id)) / 2).max() <= 1


@settings(max_examples=25)
@given(
    arrays.arrays(float, st.tuples(st.integers(0, 3), st.just(4))),
    arrays.arrays(np.int64, (6, 8), elements=st.integers(-1, 300) | st.integers(-(2**62), 2**62)),
    st.text(st.characters(codec="utf-8"), min_size=1, max_size=9),
)
def test_any_layers_are_drawn_and_come_back_exactly(xyxy, mask, name):
    boxes = Boxes(xyxy, [name] * len(xyxy), xyxy[:, 0])
    value = image_payload(SMALL, boxes={name: boxes}, masks=mask, class_names=[name] * 3).encode()
    kept = files.unpack(value.extra_files.__getitem__)
    (layer,) = kept["boxes"].values()
    np.testing.assert_array_equal(layer["boxes"], xyxy)
    np.testing.assert_array_equal(layer["scores"], xyxy[:, 0])
    assert layer["labels"].tolist() == boxes.labels.tolist()
    assert kept["masks"]["mask"].tolist() == mask.tolist()


def test_the_run_keeps_a_snapshot_and_tensorboard_the_drawing(logger, monkeypatch):
    threads, draw = [], drawing.draw
    monkeypatch.setattr(
        drawing, "draw", lambda *a: threads.append(threading.get_ident()) or draw(*a)
    )
    picture, mask = torch.full((3, 6, 8), 7, dtype=torch.uint8), torch.tensor(IDS)
    found = {"boxes": torch.tensor([[1.1, 2, 5, 9]], requires_grad=True), "labels": torch.ones(1)}
    logger.add_image("x", picture, boxes=found, masks={"truth": mask}, class_names={"1": "007"})
    for tensor in (picture, mask, found["boxes"].data):
        tensor.zero_()
    shown = last_file(logger)
    assert threading.get_ident() not in threads and len(threads) == 1
    assert events().Images("x")[0].encoded_image_string == shown
    media = pickle.loads(pickle.dumps(sglog.read_run(RUN).media("x")))
    kept = Image(**media.value)
    assert (media.kind, media.read(), kept.data.tolist()) == ("image", shown, [[[7] * 3] * 8] * 6)
    assert kept.boxes["boxes"].xyxy.tolist() == [[float(np.float32(1.1)), 2, 5, 9]]
    assert (kept.masks["truth"].tolist(), kept.class_names) == (IDS.tolist(), {1: "007"})


def test_a_box_is_drawn_in_its_place_in_the_colour_of_its_class():
    shown = drawn(
        boxes=Boxes([[50, 60, 150, 200], [250, 100, 900, 200], [400, 0, 500, 9]], [3, 4, 5])
    )
    assert shown.shape == (256, 300, 3)
    assert {tuple(shown[y, x]) for y, x in [(130, 50), (130, 150), (200, 99)]} == {class_colour(3)}
    assert tuple(shown[150, 299]) == class_colour(4)
    assert not shown[130, 53:147].any() and not shown[:40].any()
    labelled = [
        drawn(boxes=Boxes([50, 60, 150, 200], *more))[44:60] for more in ([], [[3]], [[3], [0.5]])
    ]
    assert 0 == (areas := [label.any(2).sum() for label in labelled])[0] < areas[1] < areas[2]
    assert len({class_colour(number) for number in range(150)}) == 150


def test_each_layer_has_a_panel_and_ignored_pixels_stay_clear():
    mask = np.repeat([0, 1, 255, -1], 75) * np.ones((256, 1), int)
    row = drawn(masks={"prediction": mask, "truth": mask * 0 + 2})[100]
    assert not row[[10, 160, 250]].any() and is_tinted(row[100], 1) and is_tinted(row[400], 2)
    row = drawn(masks=mask, class_names={0: "road", 255: "rare"})[100]
    assert is_tinted(row[10], 0) and is_tinted(row[160], 255)
    assert not drawn(masks=mask, class_names=["__background__"])[100, 10].any()


@pytest.mark.parametrize(
    ("mask", "expected"),
    [
        (IDS.tolist(), IDS),
        (IDS.astype(float)[None], IDS),
        (PIL.Image.fromarray(IDS.astype(np.uint8)).convert("P"), IDS),
        (torch.tensor(ONE_HOT * 9 - 3.5, dtype=torch.bfloat16)[None], IDS),
        (np.eye(4, dtype=int)[IDS], IDS),
        (ONE_HOT[1:] > 0, IDS - 1),
        (ONE_HOT[:0], IDS * 0 - 1),
        (IDS[None] - 1.2, IDS == 2),
        (IDS[None] * 0.4, IDS == 2),
        (IDS[None] + 0.3, IDS >= 0),
        (np.where(IDS == 1, np.nan, ONE_HOT), np.where(IDS == 1, -1, IDS)),
    ],
)
def test_the_ordinary_forms_of_a_mask(mask, expected):
    assert Image(SMALL, masks=mask).masks["mask"].tolist() == expected.astype(int).tolist()


def test_the_ordinary_forms_of_boxes():
    for nothing in ([], torch.zeros(0, 4), {"boxes": [], "labels": [], "scores": [], "id": 3}):
        assert not drawn(boxes=nothing).any()
    for labels in (
        [2, 0],
        [[2.0], [0.0]],
        [[0, 0, 1], [1, 0, 0]],
        torch.tensor([[0, 1, 5.5], [1, 0, 0]]),
    ):
        assert Boxes(np.ones((2, 4)), labels).labels.tolist() == [2, 0]
    by_name = drawn(boxes=Boxes([9, 30, 60, 60], np.array(["1"])), class_names=["1", "0"])
    assert (by_name == drawn(boxes=Boxes([9, 30, 60, 60], [0]), class_names=["1", "0"])).all()


@pytest.mark.parametrize(
    ("box", "words"),
    [
        ([0.1, 0.2, 0.9, 1.02], "look normalised"),
        ([100, 100, 20, 30], "not xyxy: 1 of 1"),
        ([0, 0, math.inf, 9], "NaN or infinite"),
    ],
)
def test_doubtful_boxes_warn_once(logger, warnings, box, words):
    for _ in range(2):
        logger.add_image("x", BLACK, boxes={"truth": Boxes([box])})
    logger.flush()
    (warning,) = warnings()
    assert words in warning and "'truth'" in warning and len(records()) == 2


@pytest.mark.parametrize(
    ("mask", "words"),
    [
        (ONE_HOT[1:] > 0, "For instances"),
        (ONE_HOT * 0.9 + 0.08, "For instances"),
        (torch.tensor(np.where(IDS, IDS, 255))[None] / 255, "divided by 255"),
        ((IDS > 0) * 255, "only 0 and 255"),
        (np.full((1, 6, 8), np.nan), "NaN scores"),
        (torch.tensor(ONE_HOT).softmax(0).bfloat16(), None),
        (ONE_HOT * (np.arange(8) > 0), None),
        (ONE_HOT - 0.5, None),
        (IDS[None] * 100 / 255, None),
        (np.where(IDS == 2, 255, IDS), None),
    ],
)
def test_a_mask_that_would_be_misread_warns(logger, warnings, mask, words):
    picture = Image(SMALL, masks=mask)
    assert picture.masks["mask"].shape == (6, 8)  # which drops the planes
    logger.add_image("x", picture)
    logger.flush()
    assert [words in warning for warning in warnings()] == [True] * bool(words)


@pytest.mark.parametrize(
    "wrap", [lambda image: image, lambda image: [Image(SMALL), image], lambda image: [{"p": image}]]
)
def test_a_tag_warns_once_for_each_cause(logger, warnings, wrap):
    for scale, box in enumerate([[0, 0, 4, 4], [0, 0, 1, 1], [5, 5, 2, 2], [0, 0, 0.5, 1]], 2):
        logger.add("x", wrap(Image(ONE_HOT[:3] * scale, boxes=[box])))
    logger.flush()
    first, second, third = warnings()
    assert "from 0 to 2" in first and "normalised" in second and "not xyxy" in third


@pytest.mark.parametrize(
    ("layers", "words"),
    [
        ({"masks": {"truth": IDS.T}}, r"masks\['truth'\].*\(6, 8\).*got \(8, 6\)"),
        ({"masks": IDS / 2}, "whole class ids"),
        ({"masks": np.where(IDS == 1, 0.5, IDS)[None]}, "mode='nearest'"),
        ({"masks": np.stack([IDS] * 3)}, "not colours or a batch"),
        ({"masks": dict.fromkeys(range(17), IDS)}, "at most 16 layers"),
        ({"boxes": np.ones((2, 6))}, r"shape \(N, 4\), got \(2, 6\)"),
        ({"boxes": np.ones((10_001, 4))}, "at most 10,000 boxes"),
        ({"boxes": [{"boxes": []}]}, "one picture's Boxes"),
        ({"boxes": {"boxes": np.ones((2, 4)), "labels": [1]}}, "a label for each of 2"),
        ({"boxes": {"boxes": np.ones((1, 4)), "labels": [0.9]}}, "scores come after labels"),
        ({"class_names": {"cat": 0}}, "map ids to names"),
        ({"class_names": "cat"}, "a list or a dict"),
    ],
)
def test_bad_layers_name_the_cause(logger, layers, words):
    with pytest.raises((TypeError, ValueError), match=rf"add_image\('x'\).*{words}"):
        logger.add_image("x", SMALL, **layers)


def test_an_image_cannot_be_changed_and_takes_no_step_for_its_format(logger):
    picture = Image(SMALL, boxes=[[0, 0, 4, 4]], masks=IDS)
    for array in (picture.data, picture.boxes["boxes"].xyxy, picture.masks["mask"]):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1
    with pytest.raises(TypeError, match="pass a step as global_step="):
        logger.add_image("x", picture, 5)


def test_a_grid_takes_mixed_sizes_and_captions(logger):
    logger.add_images("x", [np.zeros((1, 4, 2)), PIL.Image.new("RGB", (3, 2), "red")])
    grid = pixels(last_file(logger))
    assert not grid[:4, :2].any() and grid[:2, -3:].tolist() == [[[255, 0, 0]] * 3] * 2
    logger.add_images("x", torch.ones(2, 3, 96, 96), captions=[None, "é " * 200])
    ink = pixels(last_file(logger)).min(2) < 255
    assert ink[96:, 96:].any() and not ink[:, :96].any()
    logger.log({"x": [Image(SMALL, masks=IDS, caption="a"), Image(SMALL)]}, 2)
    logger.flush()
    media = sglog.read_run(RUN).media("x")
    assert media.meta["captions"] == ["a", None]
    assert [list(image["masks"]) for image in media.value["images"]] == [["mask"], []]
    with pytest.raises(ValueError, match="a caption for each of 2 pictures, got 1"):
        logger.add_images("x", [SMALL, SMALL], captions=["a"])


def test_an_override_with_the_released_signature_passes_layers_on():
    class Mine(sglog.TensorBoardLogger):
        def add_image(self, tag, image, data_format="CHW", global_step=None):
            super().add_image(f"my/{tag}", image, data_format, global_step)

    with Mine() as logger:
        logger.log({"a": Image(SMALL.T, "WHC", masks=IDS, caption="hi")})
        logger.add("b", Image(SMALL, masks=IDS))
    for tag in ("my/a", "my/b"):
        assert sglog.read_run(RUN).media(tag).value["masks"]["mask"].tolist() == IDS.tolist()


def test_cells_hold_pictures_and_sounds(logger, monkeypatch):
    sound = {"array": torch.zeros(5), "sampling_rate": 8000}
    rows = [
        [Image(SMALL, masks=IDS), sound, 1],
        [PIL.Image.new("L", (2, 1), 9), Figure((1, 1)), {"a": 1}],
    ]
    logger.add_table("t", rows, columns=["seen", "other", "n"])
    assert json.loads(last_file(logger))["rows"][0] == ["row0-col0.png", "row0-col1.wav", 1]
    assert rows[0][1] is sound
    (layered, heard, _), (plain, figure, other) = sglog.read_run(RUN).media("t").value["rows"]
    assert layered["masks"]["mask"].tolist() == IDS.tolist()
    assert pixels((RUN / plain["file"]).read_bytes()).tolist() == [[9, 9]]
    assert (figure["kind"], other, heard["frames"]) == ("image", {"a": 1}, 5)
    (grid,), (played,) = events().Images("t (pictures)"), events().Audio("t (row0-col1.wav)")
    assert PIL.Image.open(io.BytesIO(grid.encoded_image_string)).size == (grid.width, grid.height)
    assert played.encoded_audio_string == (RUN / heard["file"]).read_bytes()
    with pytest.raises(ValueError, match=r"row 0 of '0'.*sample_rate"):
        logger.add_table("t", [[{**sound, "sampling_rate": 0}]])
    monkeypatch.setattr(cells, "MAX_MEDIA_CELLS", 3)
    with pytest.raises(ValueError, match="at most 3 pictures and sounds"):
        logger.add_table("t", rows)


def test_a_layer_named_boxes_does_not_hide_the_others():
    picture, corners = np.zeros((3, 8, 8)), np.array([[1, 1, 5, 5]])
    layers = sglog.Image(picture, boxes={"boxes": corners, "truth": corners}).boxes
    assert list(layers) == ["boxes", "truth"]
    assert list(sglog.Image(picture, boxes={"boxes": corners, "area": [16]}).boxes) == ["boxes"]


def test_an_empty_list_of_pictures_is_named(logger):
    with pytest.raises(ValueError, match="got an empty list"):
        logger.add_images("x", [])
