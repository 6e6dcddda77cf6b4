"""The files through which other processes log: they cost nothing once idle, and lose nothing."""

import os
import threading
import time

import pytest
from readers import RUN

from sglog.format import layout
from sglog.values.payload import Call, Encoded
from sglog.writer import inbox

INBOX = RUN / layout.INBOX


def call(number):
    return Call([("x", float(number))], None, number, 0.0)


def take(reader):
    """One round of the writer, in which every file counts as idle."""
    reader.receive(time.time())
    steps = [reader.calls.popleft().step for _ in range(len(reader.calls))]
    reader.acknowledge(closing=True)
    return steps


@pytest.fixture
def ends():
    return inbox.InboxSender(RUN, "id"), inbox.Inbox(RUN, "id", lambda: None)


def test_a_line_just_before_or_just_after_the_seal_arrives_once(ends):
    sender, reader = ends
    sender.send(call(0))
    reader.receive(time.time())
    sender.send(call(1))
    reader.acknowledge(closing=True)
    sender.send(call(2))
    assert take(reader) == [0, 1, 2]
    sender.send(call(3))
    assert take(reader) == [3]
    assert take(inbox.Inbox(RUN, "id", lambda: None)) == []


def test_a_values_warnings_arrive_with_it(ends):
    sender, reader = ends
    value = Encoded("text", "x", warnings={"range": "is too bright", "NaN": "has NaN"})
    sender.send(Call([("x", value)], None, 0, 0.0))
    reader.receive(time.time())
    assert list(reader.calls.popleft().values) == [("x", value)]


def test_a_busy_sender_loses_nothing_to_seals(ends):
    sender, reader = ends
    thread = threading.Thread(target=lambda: [sender.send(call(n)) for n in range(2000)])
    thread.start()
    steps = []
    while thread.is_alive():
        steps += take(reader)
    assert sorted(steps + take(reader)) == list(range(2000))


def test_the_file_of_a_worker_that_was_killed_in_mid_line_goes_too(ends):
    sender, reader = ends
    sender.send(call(0))
    with next(INBOX.glob("*.jsonl")).open("ab") as file:
        file.write(b'[[["x", 1')
    assert take(reader) + take(reader) == [0]
    assert os.listdir(INBOX) == ["read.json"]
