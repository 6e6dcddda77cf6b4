"""A fast decoder for events that hold one scalar. Most events do, and protobuf is slow for each.

Such an event is laid out as

    0x09 time (8 bytes) | 0x10 step (a varint) | a middle that only the tag changes | value (4)

so one whose middle is that of a known tag needs no parser.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from tensorboard.compat.proto.event_pb2 import Event

from sglog.reading.history import POINT

_TIME_KEY, _STEP_KEY = 0x09, 0x10
_VARINT_BYTES = 9  # enough for any step that is not negative
_LONGEST = 4096  # an image is not worth looking up


def middle(tag: str) -> bytes:
    """Return the bytes between the step and the value in an event of one scalar with this tag."""
    event = Event(summary={"value": [{"tag": tag, "simple_value": 1}]})
    return bytes(event.SerializeToString()[:-4])


def split(payloads: list[bytes]) -> tuple[list[bytes], list[bytes]]:
    """Return each event's middle and its packed point, which is valid only for a known middle."""
    lengths = np.fromiter(map(len, payloads), np.intp, len(payloads))
    ends = np.cumsum(lengths)
    starts = ends - lengths
    data = b"".join([*payloads, bytes(32)])  # so that no look past a short event fails
    octets = np.frombuffer(data, np.uint8)

    steps, middles = np.zeros(len(payloads), np.int64), starts + 10
    goes_on = np.ones(len(payloads), np.bool_)
    for shift in range(0, 7 * _VARINT_BYTES, 7):
        if goes_on.any():
            octet = octets[middles] * goes_on
            steps |= (octet & 0x7F).astype(np.int64) << shift
            middles += goes_on
            goes_on = octet >= 0x80
    fits = (octets[starts] == _TIME_KEY) & (octets[starts + 9] == _STEP_KEY)
    fits &= ~goes_on & (lengths > 14) & (lengths < _LONGEST)

    points = np.empty(len(payloads), POINT)
    points["step"], points["time"] = steps, _numbers(octets, starts + 1, "<f8")
    with np.errstate(invalid="ignore"):  # another event's bytes can spell a signalling NaN
        points["value"] = _numbers(octets, ends - 4, "<f4")
    bounds = zip(middles.tolist(), np.where(fits, ends - 4, 0).tolist(), strict=True)
    return [data[start:end] for start, end in bounds], points.view(f"V{POINT.itemsize}").tolist()


def _numbers(octets: Any, starts: Any, dtype: str) -> Any:
    return sliding_window_view(octets, np.dtype(dtype).itemsize)[starts].view(dtype).ravel()
