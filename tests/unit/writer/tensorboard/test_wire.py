"""Events that are encoded by hand are those that protobuf reads."""

import struct

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st
from tensorboard.compat.proto.event_pb2 import Event

from sglog.writer.tensorboard import wire

steps = st.integers(-(2**62) + 1, 2**62 - 1)
times = st.floats(1, 4e9)
texts = st.text(min_size=1, max_size=200) | st.just('100%b "%s",\n')


@given(times, steps, st.dictionaries(texts, st.floats(allow_nan=False), min_size=1))
@example(1.0, 0, {"overflows": -1e39})
def test_protobuf_reads_a_hand_built_event(time, step, scalars):
    values = [wire.scalar_head(tag) + wire.float32(value) for tag, value in scalars.items()]
    data = wire.scalars_event(time, step, values)
    event = Event.FromString(data[12:-4])

    assert struct.unpack("<Q", data[:8]) == (len(data) - 16,)
    assert (event.wall_time, event.step) == (time, step)
    with np.errstate(over="ignore"):
        expected = [(tag, float(np.float32(value))) for tag, value in scalars.items()]
    assert [(value.tag, value.simple_value) for value in event.summary.value] == expected
