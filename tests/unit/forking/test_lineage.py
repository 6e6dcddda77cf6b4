"""Which records a fork inherits."""

import itertools

from hypothesis import given, settings
from hypothesis import strategies as st

from sglog.forking.lineage import ForkPoint, Lineage
from sglog.format import Position, Record
from sglog.values import SYSTEM_AXIS


class Script:
    """Makes a run's records, one a second."""

    def __init__(self):
        self.records, self.resume_times, self._segment = [], [], 0
        self._clock = itertools.count(1)

    def log(self, tag, *steps, axis="global_step", time=None, kind="scalar"):
        for step in steps:
            at, position = time or next(self._clock), Position(self._segment, len(self.records))
            self.records.append(Record(kind, tag, tag, axis, step, at, at, position=position))

    def train(self, first, last):
        for step in range(first, last + 1):
            self.log("loss", step)
            if step % 2 == 0:
                self.log("accuracy", step // 2, axis="epoch")

    def save(self, axis=None, step=None):
        return ForkPoint(next(self._clock), axis, step)

    def resume(self, clock=None):
        self._clock = itertools.count(clock) if clock else self._clock
        self.resume_times.append(next(self._clock))
        self._segment = 1000 * self.resume_times[-1]

    def inherited(self, point=None):
        return list(Lineage(lambda: self.records, self.resume_times, point))

    def steps(self, point=None):
        found = {}
        for record in self.inherited(point):
            found.setdefault(record.tag, []).append(record.step)
        return found


@settings(max_examples=50)
@given(st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from("xy"), st.integers(0, 5))))
def test_all_of_a_run_is_each_point_that_no_later_one_supersedes(calls):
    run = Script()
    for tag, axis, step in calls:
        run.log(tag, step, axis=axis)

    def is_superseded(number):
        tag, axis, step = calls[number]
        return any(later[:2] == (tag, axis) and later[2] <= step for later in calls[number + 1 :])

    assert run.inherited() == [r for n, r in enumerate(run.records) if not is_superseded(n)]


def test_a_save_ends_the_history_on_every_axis():
    run = Script()
    run.train(1, 4)
    save = run.save()
    run.train(5, 8)
    assert run.steps(save) == {"loss": [1, 2, 3, 4], "accuracy": [1, 2]}


def test_a_save_that_a_rollback_left_behind_has_its_own_history():
    run = Script()
    run.train(1, 6)
    save, first_pass = run.save(), list(run.records)
    run.resume()
    run.train(3, 8)
    assert run.inherited(save) == first_pass


def test_a_save_after_rollbacks_has_nothing_from_the_future_that_they_left():
    run = Script()
    run.train(1, 10)
    run.log("test", 10)
    run.resume()
    run.train(7, 9)
    run.resume()
    run.train(5, 5)  # too short to log an accuracy, which would supersede the later ones
    assert run.steps(run.save()) == {"loss": [1, 2, 3, 4, 5], "accuracy": [1, 2]}
    assert run.steps()["accuracy"] == [1, 2, 3, 4]


def test_a_counter_that_begins_anew_is_no_rollback_of_the_run():
    run = Script()
    for epoch in range(3):
        run.log("parameters", 0)
        run.log("batch_loss", 0, 1, 2)
        run.log("accuracy", epoch, axis="epoch")
        run.resume()
    run.log("parameters", 0)
    run.log("batch_loss", 0)
    assert run.steps(run.save())["accuracy"] == [0, 1, 2]


def test_the_values_of_the_saved_step_may_follow_the_save():
    run = Script()
    run.train(1, 3)
    save = run.save("epoch", 2)
    run.log("system/cpu", 9, axis=SYSTEM_AXIS)
    run.log("accuracy", 2, axis="epoch")
    run.log("lr", 3)
    run.log("loss", 4)
    run.log("late", 2, axis="epoch")
    assert run.steps(save) == {"loss": [1, 2, 3], "accuracy": [1, 2], "lr": [3]}


def test_slow_media_counts_by_the_time_of_its_call():
    run = Script()
    run.log("loss", 1)
    save = run.save()
    run.log("loss", 2)
    run.log("clip", 1, time=1, kind="video")
    assert run.steps(save) == {"loss": [1], "clip": [1]}


def test_an_earlier_launch_stays_whole_although_its_clock_was_ahead():
    run = Script()
    run.log("loss", 1, 2, time=500)
    run.resume(clock=100)
    run.log("loss", 3)
    save = run.save()
    run.log("loss", 4)
    assert run.steps(save) == {"loss": [1, 2, 3]}
