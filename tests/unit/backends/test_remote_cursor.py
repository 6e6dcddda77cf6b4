"""Resuming from the position that a service says it has reached."""

import dataclasses

import pytest
from new_kinds import leave_run
from readers import RUN

import sglog
from sglog.backends.remote_cursor import ResumedRecords, format_cursor, parse_cursor
from sglog.format import BASIC_KINDS, Position, journal


@pytest.fixture
def earlier(monkeypatch):
    """The records of an earlier launch, which arrive as an image, a table, a text and a file."""
    leave_run(monkeypatch)
    return list(journal.read(RUN))


def resumed(earlier, held):
    run = sglog.RunInfo("id", "project", "name", RUN, {}, {}, earlier[-1].position, True)
    sent = []
    return ResumedRecords(run, held, BASIC_KINDS, lambda record: sent.append(record.kind)), sent


def test_a_cursor_counts_only_for_its_own_run():
    cursor = format_cursor("a", Position(1, 2))
    assert (parse_cursor(cursor, "a"), parse_cursor(cursor, "b")) == ((1, 2), (0, 0))


def test_what_the_service_lacks_comes_first_and_as_its_fallback(earlier):
    records, sent = resumed(earlier, held=earlier[0].position)
    later = Position(earlier[0].position.segment + 1, 1)
    records.write(dataclasses.replace(earlier[0], kind="scalar", position=later))
    records.finish()
    assert (sent, records.end) == (["table", "text", "file", "scalar"], later)


def test_what_the_service_holds_is_left_out(earlier):
    records, sent = resumed(earlier, held=earlier[2].position)
    records.write(earlier[1])
    assert sent == []
    records.finish()
    assert sent == ["file"]
