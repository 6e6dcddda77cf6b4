"""Merging two copies of a log keeps every sound entry of both, in order."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from stored_runs import DAMAGES

from sglog.format import merge_logs, tfrecord

ENTRIES = {
    "records.1.jsonl": lambda n: b'{"step":%d}\n' % n,
    "events.out.tfevents.1.sglog000001": lambda n: tfrecord.frame(b"the event %d" % n),
}


@pytest.mark.parametrize("name", ENTRIES)
@settings(max_examples=40)
@given(st.integers(8, 30), st.integers(0, 5), st.sampled_from(sorted(DAMAGES)))
def test_damage_to_either_copy_loses_nothing(name, sent, later, how):
    entries = list(map(ENTRIES[name], range(sent + later)))
    stored, tail = b"".join(entries[:sent]), b"".join(entries[sent:])
    broken = DAMAGES[how](stored)
    assert merge_logs(name, broken, stored + tail) == stored + tail
    if how == "emptied":
        assert merge_logs(name, stored, broken + tail) == stored + tail
    merged = merge_logs(name, stored, broken + tail)
    assert merged.startswith(stored)
    assert merged.endswith(b"".join(entries[sent + 2 :]))  # those at the damage may be part of it


def test_text_logs_of_two_machines_keep_their_repeated_lines():
    stored, local = b"start\nsame\nb\n", b"start\nsame\nsame\na"
    assert merge_logs("console.log", stored, local) == b"start\nsame\nb\nsame\na\n"
