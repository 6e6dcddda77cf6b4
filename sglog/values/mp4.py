"""Writing a clip as H.264 in an MP4 file, with PyAV, which the extra `video` installs."""

from __future__ import annotations

import io
from fractions import Fraction

import av
import numpy as np

from sglog.values.arrays import Array

_BT_601 = 6  # FFmpeg's number for the colour matrix that its conversion from RGB uses
_OPTIONS = {"crf": "18", "preset": "veryfast", "threads": "1"}  # the other cores are for training


def encode(levels: Array, fps: float) -> bytes:
    """Return the MP4 file of a THWC uint8 array with 1 or 3 channels.

    Browsers play only 4:2:0, whose sides are even, so an odd side gets its last line twice.
    """
    _, height, width, channels = levels.shape
    padding = ((0, height % 2), (0, width % 2), (0, 0))
    rate = Fraction(min(max(fps, 1 / 60), 1000)).limit_denominator(1001)
    file = io.BytesIO()
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate=rate, options=dict(_OPTIONS))
        codec = stream.codec_context
        codec.height, codec.width = height + height % 2, width + width % 2
        codec.pix_fmt = "yuv420p"
        codec.colorspace = _BT_601  # else a player guesses one from the size
        for frame in levels:
            rgb = np.pad(frame, padding, "edge").repeat(3 // channels, axis=2)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, format="rgb24")))
        container.mux(stream.encode(None))
    return file.getvalue()
