"""A clip that is a file already, as in a `wandb.Video`, as the video kind.

The file is kept as it is. Unless it is a GIF, one is made from it for TensorBoard.
"""

from __future__ import annotations

import importlib.util
import io
import math
from typing import Any

import numpy as np
import PIL.Image

from sglog._util import describe_error
from sglog.values import gif, wandb_internals
from sglog.values.arrays import Array
from sglog.values.charts.canvas import Canvas
from sglog.values.payload import Deferred, Encoded

_MOST_FRAMES, _LONGEST_SIDE = 600, 512  # of a GIF that is made from another format
_DEFAULT_FPS = 4.0


def wandb_video_payload(video: object) -> Deferred:
    """Read a `wandb.Video`'s file, for another thread to describe and convert."""
    data, name = wandb_internals.read_file(video)
    file_type, caption = name.rpartition(".")[2], wandb_internals.caption_meta(video)
    if file_type == "gif" and not data.startswith(b"GIF8"):
        raise ValueError(f"expected {name!r} to be a GIF file, got other contents")

    def encode() -> Encoded:
        value = _from_gif(data) if file_type == "gif" else _from_other(data, file_type)
        value.meta |= caption
        return value

    return Deferred("video", encode, len(data))


def _from_gif(data: bytes) -> Encoded:
    clip: Any = PIL.Image.open(io.BytesIO(data))
    milliseconds = clip.info.get("duration")
    fps = 1000 / milliseconds if milliseconds else _DEFAULT_FPS
    meta = {"height": clip.height, "width": clip.width, "frames": clip.n_frames, "fps": fps}
    return Encoded("video", data=data, suffix=".gif", meta=meta)


def _from_other(data: bytes, file_type: str) -> Encoded:
    problem = None
    if importlib.util.find_spec("av") is None:
        problem = "that needs sglog's extra 'video'"
    else:
        try:
            levels, fps = _decode(data)
        except Exception as error:  # such as a codec that is lacking; the file is worth keeping
            problem = f"it cannot be decoded ({describe_error(error)})"
    if problem:
        note = Canvas(360, 60)
        note.text(180, 30, f"The {file_type} file is in the run folder", 18)
        levels, fps = np.asarray(note.image)[None], _DEFAULT_FPS
    frames, height, width, _ = levels.shape
    meta = {"height": height, "width": width, "frames": frames, "fps": fps}
    value = Encoded("video", data=gif.encode(levels, fps), suffix=".gif", meta=meta)
    if file_type == "mp4":
        value.other_formats["mp4"] = data
    else:
        value.extra_files[f"source.{file_type}"] = data
    if problem:
        warning = f"is kept as {file_type}, but has no GIF for TensorBoard to play: {problem}"
        value.warnings["gif"] = warning
    return value


def _decode(data: bytes) -> tuple[Array, float]:
    """Return a clip as THWC, and its frames a second. A long or large one is thinned or shrunk."""
    import av

    frames: list[Array] = []
    with av.open(io.BytesIO(data), "r") as container:
        stream, stride = container.streams.video[0], 1
        scale = min(1, _LONGEST_SIDE / max(stream.width, stream.height))
        width, height = (math.ceil(side * scale) for side in (stream.width, stream.height))
        for number, frame in enumerate(container.decode(stream)):
            if number % stride == 0:
                frames.append(frame.to_ndarray(format="rgb24", width=width, height=height))
            if len(frames) > _MOST_FRAMES:
                frames, stride = frames[::2], 2 * stride
        return np.stack(frames), float(stream.average_rate or _DEFAULT_FPS) / stride
