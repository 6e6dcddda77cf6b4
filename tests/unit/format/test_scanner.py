import contextlib
import io
import itertools

import pytest

from sglog.format import Position, journal, layout, scan, scanner


def line(step):
    return b'{"kind":"scalar","tag":"x","axis":"a","step":%d,"time":1.0,"value":0.5}\n' % step


FIRST, SECOND = layout.segment_name(5), layout.segment_name(40)
CONTENTS = {SECOND: line(3) + b"dam\raged\n" + line(4), FIRST: line(0) + line(1) + line(2)[:-1]}


class InMemory:
    def __init__(self, sizes):
        self.files, self.opened = sizes, []

    def open(self, name):
        self.opened.append(name)
        return contextlib.nullcontext(io.BytesIO(CONTENTS[name]))


@pytest.fixture(params=[1, 100, 2**16], autouse=True)
def folder(request, tmp_path, monkeypatch):
    monkeypatch.setattr(scanner, "_BLOCK_BYTES", request.param)
    for name, data in CONTENTS.items():
        (tmp_path / name).write_bytes(data)
    return tmp_path


def lines(blocks):
    return [text for block in blocks for text in block.lines()]


def test_whole_lines_come_in_order_from_a_folder_or_a_listing(folder):
    listed = InMemory({name: len(data) for name, data in CONTENTS.items()})
    expected = [line(0), line(1), line(3), b"dam\raged\n", line(4)]
    assert lines(scan(folder, Position())) == lines(scan(listed, Position())) == expected


def test_each_reader_goes_on_from_a_records_position(folder):
    records = list(journal.read(folder))
    assert [record.step for record in records] == [0, 1, 3, 4]
    for at, record in enumerate(records):
        assert list(journal.read(folder, record.position)) == records[at + 1 :]
    assert list(journal.skim(folder, Position())) == [records[1], records[3]]
    assert list(journal.skim(folder, records[1].position)) == [records[3]]
    assert journal.count(folder) == 5
    assert [journal.count(folder, record.position) for record in records] == [4, 3, 2, 0]


def test_a_listing_is_read_only_as_far_as_it_was_listed_and_as_needed():
    listed = InMemory({FIRST: len(line(0)), SECOND: len(line(3)) + 3})
    assert lines(scan(listed, Position(5, len(line(0))))) == [line(3)]
    assert listed.opened == [SECOND]


def test_a_line_that_is_completed_during_a_scan_is_not_split(folder):
    (folder / SECOND).unlink()
    blocks = scan(folder, Position(5, len(line(0))))
    first = next(blocks)
    with (folder / FIRST).open("ab") as file:
        file.write(b"\n")
    assert lines(itertools.chain([first], blocks)) in ([line(1)], [line(1), line(2)])
