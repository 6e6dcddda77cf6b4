"""Videos: their axes, the colours of a GIF, and MP4."""

import io
import sys

import av
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image, ImageSequence
from readers import RUN, events, last_file, pixels, records

import sglog
from sglog.session.secondary import SecondarySession
from sglog.values import Call, gif
from sglog.values.encoders.video import video_payloads

sizes = st.integers(1, 16)


def gif_frames(data, milliseconds=250):
    """Each frame as RGB, repeated for as long as it lasts."""
    frames = []
    for frame in ImageSequence.Iterator(Image.open(io.BytesIO(data))):
        frames += [np.asarray(frame.convert("RGB"))] * (frame.info["duration"] // milliseconds)
    return np.stack(frames)


def mp4_frames(data):
    with av.open(io.BytesIO(data)) as container:
        return np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])


def decibels(clip, decoded):
    return 10 * np.log10(255**2 / np.mean((clip.astype(float) - decoded) ** 2))


def pan(seed, frames=4, height=48, width=64, contrast=1.0):
    """A smooth scene of thousands of colours that moves by two pixels a frame, as THWC."""
    coarse = np.random.default_rng(seed).integers(0, 255 * contrast, (4, 5, 3), np.uint8)
    scene = np.asarray(Image.fromarray(coarse).resize((width + 2 * frames, height)))
    return np.stack([scene[:, 2 * n : 2 * n + width] for n in range(frames)])


@given(arrays.arrays(np.uint8, st.tuples(st.integers(1, 4), sizes, sizes, st.sampled_from([1, 3]))))
def test_grey_frames_and_those_of_few_colours_are_exact(clip):
    assert np.array_equal(
        gif_frames(gif.encode(clip, 4)), np.broadcast_to(clip, (*clip.shape[:3], 3))
    )


@pytest.mark.parametrize("contrast", [1.0, 0.4])
def test_many_colours_come_within_a_decibel_of_pillows_slow_palette(contrast):
    flat = np.full((1, 48, 64, 3), (1, 2, 250), np.uint8)
    clip = np.concatenate([pan(0, contrast=contrast), flat, 255 - pan(1, contrast=contrast)])
    pillows = [np.asarray(Image.fromarray(frame).quantize().convert("RGB")) for frame in clip]
    decoded = gif_frames(gif.encode(clip, 4))
    assert decibels(clip, decoded) > decibels(clip, np.stack(pillows)) - 1
    assert np.array_equal(decoded[4], clip[4])


def test_a_small_marker_keeps_its_colour():
    clip = pan(0, contrast=0.5)
    clip[:, 5, 5] = 255, 0, 255
    assert (gif_frames(gif.encode(clip, 4))[:, 5, 5] == (255, 0, 255)).all()


def test_a_long_still_video(logger):
    logger.add_video("x", torch.zeros(3000, 1, 4, 4))
    assert not pixels(last_file(logger)).any()


def test_alpha_is_blended_with_black(logger):
    logger.add_video("x", np.array([[[[200, 100, 0, 128]]]], np.uint8), data_format="THWC")
    assert gif_frames(last_file(logger)).tolist() == [[[[100, 50, 0]]]]


@pytest.mark.parametrize(
    ("data_format", "axes", "tag"),
    [
        ("THWC", "thwc", "x"),
        ("CTHW", "cthw", "x"),
        ("thwc", "nthwc", "x_0"),
        ("TNCHW", "tnchw", "x_0"),
    ],
)
def test_data_format_orders_the_axes(logger, data_format, axes, tag):
    clip = pan(0, frames=3, height=3, width=4)
    logger.add_video("x", np.einsum(f"nthwc->{axes}", clip[None]), data_format=data_format)
    assert np.array_equal(gif_frames(last_file(logger)), clip)
    assert [record["tag"] for record in records()] == [tag]


def test_frames_without_a_channel_axis_must_be_declared(logger):
    logger.add_video("x", np.full((2, 3, 4), 7), data_format="THW")
    assert np.array_equal(gif_frames(last_file(logger)), np.full((2, 3, 4, 3), 7))


def test_an_mp4_lies_beside_the_gif_that_older_readers_and_tensorboard_get(logger, command):
    clip = pan(0, height=47, width=63)
    logger.add_video("x", clip, fps=29.97, data_format="THWC", format="mp4")
    logger.close()

    (record,), media = records(), sglog.read_run(RUN).media("x")
    assert events().Images("x")[0].encoded_image_string == (RUN / record["path"]).read_bytes()
    assert (record["path"][-4:], media.meta["gif"]) == (".gif", record["path"])
    assert media.file == record["meta"]["mp4"]
    assert decibels(clip, mp4_frames(media.read())[:, :47, :63]) > 28
    with av.open(RUN / media.file) as container:
        stream = container.streams.video[0]
        assert (stream.codec_context.name, stream.codec_context.pix_fmt) == ("h264", "yuv420p")
        assert float(stream.average_rate) == pytest.approx(29.97)
    assert command("export", RUN, "--kind", "video").out.endswith(f"{media.file}\n")


def test_an_mp4_from_another_process_arrives_too(logger):
    child = SecondarySession(RUN, logger._session().run_id, strict=True)
    child.submit(Call(video_payloads("x", np.ones((3, 1, 1, 1)), format="mp4"), None, None, 1.0))
    logger.flush()
    assert np.array_equal(
        mp4_frames(sglog.read_run(RUN).media("x").read()) > 250, np.ones((3, 2, 2, 3))
    )


def test_a_failed_mp4_leaves_the_gif(logger, monkeypatch, warnings):
    monkeypatch.setattr("sglog.values.mp4._OPTIONS", {"preset": "none such"})
    logger.add_video("x", np.ones((1, 1, 2, 2)), format="mp4")
    logger.flush()
    assert sglog.read_run(RUN).media("x").read().startswith(b"GIF")
    assert "'x' is only a GIF" in warnings()[0]


def test_mp4_names_its_extra(logger, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    monkeypatch.delitem(sys.modules, "sglog.values.mp4", raising=False)
    monkeypatch.delattr("sglog.values.mp4", raising=False)
    with pytest.raises(ImportError, match=r"\[video\]"):
        logger.add_video("x", np.ones((1, 1, 2, 2)), format="mp4")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "mp3"}, "Did you mean 'mp4'"),
        ({"data_format": "THWC"}, "got 8 from shape .* read as THWC"),
        ({"data_format": "NCHW"}, "order the axes"),
        ({"data_format": "THW"}, r"expected shape \(T, H, W\)"),
    ],
)
def test_bad_options_are_refused(logger, options, message):
    with pytest.raises(ValueError, match=message):
        logger.add_video("x", np.zeros((2, 3, 8, 8)), **options)
