"""The video kind: a clip as a GIF file, and on request as an MP4 file too.

GIF is the one moving format that every backend plays. `sglog.values.pixels` orders the axes and
scales the values, and `sglog.values.gif` and `sglog.values.mp4` write the files.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from sglog._util import describe_error, unknown_name_message
from sglog.values import gif, pixels
from sglog.values.arrays import Array, snapshot
from sglog.values.encoders.video_files import wandb_video_payload
from sglog.values.foreign import is_array, is_pil_image, wandb_type
from sglog.values.layouts import TCHW, doubts_about_layout
from sglog.values.payload import Deferred, Encoded, Payload, Warnings
from sglog.values.plain import is_collection, to_list
from sglog.values.scalars import to_positive

MAX_ELEMENTS = 2**30  # 170 frames of 1080p, or 5,400 of 256 x 256
_MAX_SIDES = {"gif": 65535, "mp4": 16384}

_EncodeMp4 = Callable[[Array, float], bytes]


def video_payloads(
    tag: str, video: Any, fps: object = 4, data_format: object = TCHW, format: object = "gif"
) -> list[tuple[str, Payload]]:
    """Snapshot a video, and return a tag and a payload for each clip in it.

    One clip, or a list of PIL images, goes under `tag`. A batch of N clips goes under `tag_0`,
    `tag_1` and so on. `data_format` orders the axes T, C, H and W, and is ignored for PIL images.
    """
    if wandb_type(video) == "Video":
        return [(tag, wandb_video_payload(video))]
    if is_collection(video) and not is_array(video):
        video = to_list(video)
    rate = to_positive("fps", fps)
    if not isinstance(format, str) or format not in _MAX_SIDES:
        raise ValueError(unknown_name_message("format", format, _MAX_SIDES))
    encode_mp4 = _import_mp4_encoder() if format == "mp4" else None
    if isinstance(video, list | tuple) and video and all(map(is_pil_image, video)):
        video, data_format = pixels.from_pil_list(video, MAX_ELEMENTS), "THWC"
    given = snapshot(video, MAX_ELEMENTS)
    array, doubts = _arranged(given, data_format), doubts_about_layout(given.shape, data_format)
    if max(size := array.shape[-3:-1]) > (limit := _MAX_SIDES[format]):
        raise ValueError(f"expected frames of at most {limit} pixels a side, got {size}")
    clips = {tag: array} if array.ndim == 4 else {f"{tag}_{n}": c for n, c in enumerate(array)}
    return [
        (
            name,
            Deferred(
                "video", functools.partial(_encode, clip, rate, encode_mp4, doubts), clip.nbytes
            ),
        )
        for name, clip in clips.items()
    ]


def _import_mp4_encoder() -> _EncodeMp4:
    try:
        from sglog.values import mp4
    except ImportError as error:
        raise type(error)(
            f"{error}. format='mp4' needs sglog's extra 'video'. In a clone of sglog, run: "
            'pip install ".[video]"',
            name=error.name,
        ) from error
    return mp4.encode


def _arranged(array: Array, data_format: object) -> Array:
    """Return a view of a clip as THWC, or of a batch as NTHWC."""
    layout = data_format.strip().upper() if isinstance(data_format, str) else None
    if layout is None:
        return pixels.transpose_to(array, data_format, "THWC")  # which explains the mistake
    if array.ndim == len(layout) + 1 and "N" not in layout and "C" in layout:
        layout = f"N{layout}"
    if array.ndim != len(layout):
        axes = ", ".join(layout.replace("N", ""))
        raise ValueError(f"expected shape ({axes}) or (N, {axes}), got {array.shape}")
    return pixels.transpose_to(array, layout, "NTHWC" if "N" in layout else "THWC")


def _encode(clip: Array, fps: float, encode_mp4: _EncodeMp4 | None, doubts: Warnings) -> Encoded:
    levels, warnings = pixels.to_uint8(clip, None)
    warnings |= doubts
    frames, height, width, channels = levels.shape
    if channels == 4:
        levels = _over_black(levels)
    meta = {"height": height, "width": width, "frames": frames, "fps": fps}
    value = Encoded(
        "video", data=gif.encode(levels, fps), suffix=".gif", meta=meta, warnings=warnings
    )
    if encode_mp4 is not None:
        try:
            value.other_formats["mp4"] = encode_mp4(levels, fps)
        except Exception as error:  # such as an FFmpeg without H.264; the GIF is worth keeping
            warnings["mp4"] = f"is only a GIF, since its MP4 failed ({describe_error(error)})"
    return value


def _over_black(levels: Array) -> Array:
    """Blend RGBA frames with black, because neither format has partial transparency."""
    blended = np.empty((*levels.shape[:-1], 3), np.uint8)
    for frame, target in zip(levels, blended, strict=True):
        target[:] = (frame[..., :3].astype(np.uint16) * frame[..., 3:] + 127) // 255
    return blended
