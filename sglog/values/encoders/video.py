"""The video kind: encoding frames as a GIF file.

GIF is the one moving format that every backend plays and Pillow alone can write.
`sglog.values.pixels` orders the axes and scales the values.
"""

from __future__ import annotations

import functools
import io
import itertools
from typing import Any

from PIL import GifImagePlugin, Image  # noqa: F401  (Pillow would import it on the writer thread)

from sglog.values import pixels
from sglog.values.arrays import Array, snapshot
from sglog.values.foreign import is_pil_image
from sglog.values.payload import Deferred, Encoded, Payload
from sglog.values.scalars import to_positive

MAX_ELEMENTS = 2**30  # 170 frames of 1080p, or 5,400 of 256 x 256
_MAX_SIDE = 65535
_MAX_MILLISECONDS = 600_000


def video_payloads(tag: str, video: Any, fps: object = 4) -> list[tuple[str, Payload]]:
    """Snapshot a video, and return a tag and a payload for each clip in it.

    Shape (T, C, H, W), or a list of PIL images, is one clip under `tag`. Shape (N, T, C, H, W) is N
    clips, under `tag_0`, `tag_1` and so on.
    """
    rate = to_positive("fps", fps)
    if isinstance(video, list | tuple) and video and all(map(is_pil_image, video)):
        video = [frame.transpose(2, 0, 1) for frame in pixels.from_pil_list(video, MAX_ELEMENTS)]
    array = snapshot(video, MAX_ELEMENTS)
    if array.ndim not in (4, 5):
        raise ValueError(f"expected shape (T, C, H, W) or (N, T, C, H, W), got {array.shape}")
    if max(array.shape[-2:]) > _MAX_SIDE:
        raise ValueError(f"expected frames of at most {_MAX_SIDE} pixels a side, got {array.shape}")
    if array.ndim == 4:
        clips = {tag: pixels.transpose_to(array, "TCHW", "THWC")}
    else:
        batch = pixels.transpose_to(array, "NTCHW", "NTHWC")
        clips = {f"{tag}_{number}": clip for number, clip in enumerate(batch)}
    return [
        (name, Deferred("video", functools.partial(_encode, clip, rate), clip.nbytes))
        for name, clip in clips.items()
    ]


def _encode(clip: Array, fps: float) -> Encoded:
    levels, warning = pixels.to_uint8(clip, None)
    # GIF counts in hundredths of a second, and browsers slow down anything under two of them.
    milliseconds = 10 * round(min(max(100 / fps, 2), 6000))
    # Pillow would join equal frames itself, and overflow the longest time that one can last.
    starts = [n for n, frame in enumerate(levels) if n == 0 or (frame != levels[n - 1]).any()]
    spans = itertools.pairwise([*starts, len(levels)])
    times = [min((end - start) * milliseconds, _MAX_MILLISECONDS) for start, end in spans]
    first, *rest = (_opaque(_to_pil(levels[start])) for start in starts)
    buffer, duration = io.BytesIO(), times if rest else times[0]
    first.save(buffer, "GIF", save_all=True, append_images=rest, duration=duration, loop=0)
    frames, height, width, _ = levels.shape
    meta = {"height": height, "width": width, "frames": frames, "fps": fps}
    return Encoded("video", data=buffer.getvalue(), suffix=".gif", meta=meta, warning=warning)


def _to_pil(levels: Array) -> Image.Image:
    return Image.fromarray(levels[..., 0] if levels.shape[-1] == 1 else levels)


def _opaque(frame: Image.Image) -> Image.Image:
    """Lay a frame with alpha over black, because GIF has no partial transparency."""
    if frame.mode != "RGBA":
        return frame
    return Image.alpha_composite(Image.new("RGBA", frame.size, "black"), frame).convert("RGB")
