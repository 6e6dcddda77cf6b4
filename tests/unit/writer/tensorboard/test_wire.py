"""Events that are encoded by hand are those that protobuf reads."""

import io

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st
from tensorboard.compat.proto.event_pb2 import Event

from sglog.format import ScalarColumns, ScalarRow, tfrecord
from sglog.writer.tensorboard import wire

steps = st.integers(-(2**62) + 1, 2**62 - 1)
times = st.floats(1, 4e9)
texts = st.text(min_size=1, max_size=200) | st.just('100%b "%s",\n')


@given(times, steps, st.dictionaries(texts, st.floats(allow_nan=False), min_size=1))
@example(1.0, 0, {"overflows": -1e39})
def test_protobuf_reads_a_hand_built_event(time, step, scalars):
    names = tuple(scalars)
    row = ScalarRow(ScalarColumns(names, names, "axis"), step, time, tuple(scalars.values()))
    encoder = wire.ScalarEventEncoder()
    with np.errstate(over="ignore"):
        expected = [(tag, float(np.float32(value))) for tag, value in scalars.items()]

    for framed in ([encoder.encode_row(row)], encoder.encode_points(row.points())):
        ((_, payloads),) = tfrecord.read_batches(
            io.BytesIO(data := b"".join(framed)), len(data), []
        )
        events = list(map(Event.FromString, payloads))
        assert [(event.wall_time, event.step) for event in events] == [(time, step)] * len(framed)
        assert [(v.tag, v.simple_value) for e in events for v in e.summary.value] == expected
