"""The records, events and text that calls turn into."""

from readers import RUN, event_points, points

import sglog
from sglog.format.index import IndexSummary


def test_one_call_can_hold_tags_at_different_steps(logger):
    logger.add_scalar("a", 1.0, 5)
    logger.add_scalars({"a": 2.0, "b%s": 3.0, "c": 4.0})
    logger.add_scalars({"a": 5.0, "b%s": 6.0}, 1)
    logger.flush()

    assert event_points("a") == [(1, 5.0)]
    assert event_points("b%s") == points("b%s") == [(0, 3.0), (1, 6.0)]
    first_line = (RUN / "experiment_logs.txt").read_text().splitlines()[0]
    assert first_line.endswith("[global_step 6]  a: 2  [global_step 0]  b%s: 3  c: 4")


def test_text_log_has_a_line_for_each_add_scalars(logger):
    logger.add_scalars({"loss": 0.25, "two\nlines": 1}, sglog.EpochNumber(3))
    logger.add_scalar("quiet", 1)
    logger.flush()
    (line,) = (RUN / "experiment_logs.txt").read_text().splitlines()
    assert line.endswith(r"[epoch 3]  loss: 0.25  'two\nlines': 1")


def test_a_failed_encode_does_not_stop_the_index_from_being_saved(monkeypatch, warnings):
    def fail(levels):
        raise MemoryError

    monkeypatch.setattr("sglog.values.png.encode", fail)
    with sglog.TensorBoardLogger() as logger:
        logger.add_image("picture", [[0, 1]])
        logger.add_scalar("x", 5)
    summary = IndexSummary.read(RUN)
    assert (summary.scalars, [tag for _, tag, *_ in summary.series]) == ({"x": 5}, ["x"])
    assert points("x") == [(0, 5)]
    assert ["'picture' is lost" in warnings()[0], "1 value " in warnings()[1]] == [True, True]


def test_a_kind_that_the_table_lacks_is_reported(logger, monkeypatch, warnings):
    monkeypatch.setattr("sglog.writer.recorder.KINDS", {})
    logger.add_text("words", "text")
    logger.flush()
    assert warnings() == ["sglog: the kind 'text' has no row in sglog/format/kinds.py."]
