"""The quick way of encoding records gives what the plain way gives."""

import json
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from sglog.format.records import (
    Position,
    Record,
    ScalarColumns,
    ScalarLineEncoder,
    ScalarRow,
    from_line,
    to_line,
)

steps = st.integers(-(2**62) + 1, 2**62 - 1)
times = st.floats(1, 4e9)
texts = st.text(min_size=1, max_size=200) | st.just('100%b "%s",\n')


@given(texts, texts, st.booleans(), st.lists(st.tuples(steps, times, st.floats()), min_size=1))
def test_a_batch_of_points_has_the_lines_of_their_records(tag, axis, is_renamed, rows):
    name = f"{tag} ({axis})" if is_renamed else tag
    lines = (
        ScalarLineEncoder()
        .encode_points([(tag, name, axis, *row) for row in rows])
        .split(b"\n")[:-1]
    )

    for line, row in zip(lines, rows, strict=True):
        assert line + b"\n" == to_line(Record("scalar", tag, name, axis, *row), Path())
        assert repr(float(json.loads(line)["value"])) == repr(row[2])
        assert repr(from_line(line, Path(), Position()).value) == repr(row[2])


@given(st.dictionaries(texts, st.floats(), min_size=1), texts, steps, times, st.none() | steps)
def test_a_row_has_the_lines_of_its_records(scalars, axis, step, time, counter):
    names = tuple(f"{tag} ({axis})" if len(tag) % 2 else tag for tag in scalars)
    row = ScalarRow(ScalarColumns(tuple(scalars), names, axis), step, time, (*scalars.values(),))
    records = [Record("scalar", *point) for point in row.points()]
    records[-1].meta = {} if counter is None else {"next_log_step": counter}
    expected = b"".join(to_line(record, Path()) for record in records)
    assert ScalarLineEncoder().encode_row(row, counter) == expected


def test_a_config_keeps_integers_of_any_size():
    config = Record("config", "c", "c", "global_step", 0, 1.0, {"seed": 2**80 + 1})
    assert from_line(to_line(config, Path()), Path(), Position()).value == config.value
