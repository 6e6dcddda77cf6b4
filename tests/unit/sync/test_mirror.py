"""What a mirror gives a user's backend, and what it makes of the backend's answers."""

import pytest
from new_kinds import BLOB, BLOB_NAME, leave_run
from processes import wait_for
from readers import RUN

import sglog
from sglog.backends import IncompleteRunError
from sglog.format import journal
from sglog.sync import worker


class ListBackend(sglog.Backend):
    def __init__(self):
        self.records = []

    def write(self, record):
        self.records.append(record)


def resume(backend):
    return sglog.TensorBoardLogger(resumed=True, backends=[backend])


def test_new_kinds_arrive_as_their_fallbacks(monkeypatch):
    leave_run(monkeypatch)
    resume(backend := ListBackend()).close()
    assert [record.kind for record in backend.records] == ["image", "table", "text", "file"]
    assert (backend.records[-1].tag, (RUN / BLOB_NAME).read_bytes()) == (BLOB_NAME, BLOB)


def test_a_native_kind_arrives_as_it_is(monkeypatch):
    leave_run(monkeypatch)
    backend = ListBackend()
    backend.native_kinds = {*sglog.Backend.native_kinds, "newtable"}
    resume(backend).close()
    assert [record.kind for record in backend.records] == ["image", "newtable", "text", "file"]


def test_retries_and_writes_out_of_turn_use_the_fallback_too(monkeypatch):
    monkeypatch.setattr(worker, "_FIRST_PAUSE_SECONDS", 0.001)
    leave_run(monkeypatch, ["text", "text"])
    first, second = (record.position for record in journal.read(RUN))

    class Picky(ListBackend):
        failing = first

        def write(self, record):
            if record.position == self.failing:
                raise RuntimeError("not yet")
            super().write(record)

    with resume(backend := Picky()):
        wait_for(lambda: backend.records)
        backend.failing = None
    assert [(r.kind, r.position) for r in backend.records] == [("text", second), ("text", first)]


@pytest.mark.parametrize("returns_position", [True, False])
def test_scalars_that_open_says_are_held_are_skipped(returns_position):
    with sglog.TensorBoardLogger() as logger:
        logger.add_scalar("x", 0)
        logger.add_text("words", "text")

    class Holding(ListBackend):
        def open(self, run):
            return run.launch_start if returns_position else self

    with resume(backend := Holding()) as logger:
        logger.add_scalar("x", 1)
    assert [r.value for r in backend.records] == [0, "text", 1][returns_position:]


def test_the_next_launch_gets_the_saved_state():
    seen = []

    class Counting(ListBackend):
        def open(self, run):
            seen.append(run.saved_state)

        def state_for_next_launch(self):
            return {"launches": len(seen)}

    for _ in range(2):
        resume(Counting()).close()
    assert seen == [{}, {"launches": 1}]


def test_an_incomplete_close_is_explained_and_not_repeated(warnings):
    closes = []

    class Losing(ListBackend):
        def delivered(self, handed):
            return type(handed)()

        def close(self, status):
            closes.append(status)
            raise IncompleteRunError("the disk is full")

    with resume(Losing()) as logger:
        logger.add_scalar("x", 1)
    (warning,) = warnings()
    assert closes == ["finished"]
    assert "Losing lacks 1 record" in warning and "(the disk is full)" in warning
