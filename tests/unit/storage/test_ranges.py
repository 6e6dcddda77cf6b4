import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sglog.storage import ignore_bytes, ranges


@given(st.binary(max_size=60), st.integers(1, 30), st.sets(st.integers(0, 60)))
def test_each_byte_comes_once_wherever_connections_drop(data, length, drops):
    def read(wanted):
        for offset in wanted:
            yield data[offset : offset + 1]
            if offset in drops:
                raise ranges.DroppedError

    target, counts = io.BytesIO(b"something longer" * 9), []
    ranges.download_ranges(ranges.split(len(data), length), read, target, counts.append)
    assert (target.getvalue(), sum(counts)) == (data, len(data))


def test_an_answer_that_always_ends_early_is_an_error(monkeypatch):
    monkeypatch.setattr(ranges, "_RETRY_SECONDS", 0)
    with pytest.raises(ConnectionError, match="5 bytes early"):
        ranges.download_ranges([range(5)], lambda _: iter(()), io.BytesIO(), ignore_bytes)
