"""Generated values of any sort come back as they were logged."""

import json
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from readers import RUN, read_points

import sglog
from sglog import read_run


@settings(max_examples=25)
@given(
    tags=st.lists(st.text(min_size=1) | st.just(',"step":1'), min_size=1, max_size=3, unique=True),
    points=st.dictionaries(st.integers(1 - 2**62, 2**62 - 1), st.floats(width=32), min_size=1),
)
def test_any_point_comes_back_from_records_and_from_event_files(tags, points):
    shutil.rmtree("runs", ignore_errors=True)
    expected = sorted(points.items())
    with sglog.TensorBoardLogger() as logger:
        for step, value in expected:
            for tag in tags:
                logger.log({tag: value}, step)
            logger.add_text("a note in between", "text", step)
    shutil.copytree(RUN, "runs/events", ignore=shutil.ignore_patterns("*.json*"))
    for read in (read_run(RUN), read_run("runs/events")):
        assert [repr(read_points(read, tag)) for tag in tags] == [repr(expected)] * len(tags)


@pytest.mark.filterwarnings("ignore:The number of bins estimated")
def test_no_real_input_breaks_a_histogram():
    from sglog.values.encoders.histograms import histogram_payload

    @settings(max_examples=400)
    @given(
        arrays.arrays(
            arrays.floating_dtypes() | arrays.integer_dtypes() | arrays.boolean_dtypes(),
            arrays.array_shapes(min_dims=0, min_side=0, max_dims=2, max_side=12),
        ),
        st.sampled_from([1, 64, 10**6, "auto", "fd", "doane", "stone", "scott", "tensorflow"]),
    )
    def check(values, bins):
        binned = histogram_payload(values, bins).encode().value
        json.dumps(binned, allow_nan=False)
        finite = int(np.isfinite(values).sum())
        assert (sum(binned["counts"]), binned["non_finite"]) == (finite, values.size - finite)
        assert 1 <= len(binned["counts"]) == len(binned["edges"]) - 1 <= 512
        assert binned["edges"] == sorted(set(binned["edges"]))

    check()
