import io
import sys

from tensorboard.summary.writer.record_writer import RecordWriter

from sglog.format import tfrecord

PAYLOADS = [b"first", b"", b"\0" * 200_000, b"last"]
DATA = b"".join(map(tfrecord.frame, PAYLOADS))


def read(data):
    damaged = []
    batches = tfrecord.read_batches(io.BytesIO(data), len(data), damaged)
    return [payload for _, payloads in batches for payload in payloads], damaged


def test_the_framing_is_tensorboards_and_needs_no_numpy(monkeypatch):
    theirs = io.BytesIO()
    for payload in PAYLOADS:
        RecordWriter(theirs).write(payload)
    monkeypatch.setitem(sys.modules, "numpy", None)
    assert b"".join(map(tfrecord.frame, PAYLOADS)) == theirs.getvalue()
    assert tfrecord.unchecked_payloads(DATA) == PAYLOADS


def test_a_torn_end_is_not_damage():
    for cut in range(1, 20):
        assert read(DATA[:-cut]) == (PAYLOADS[:-1], [])
        assert tfrecord.unchecked_payloads(DATA[:-cut]) == PAYLOADS[:-1]


def test_damage_costs_only_its_own_record():
    for at in (0, 8, 12, 20):  # the length, its checksum, the payload and its checksum
        data = bytearray(DATA)
        data[at] ^= 1
        assert read(bytes(data)) == (PAYLOADS[1:], [0])
