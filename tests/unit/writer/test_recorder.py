"""What the recorder keeps when one value fails."""

from readers import RUN, points

import sglog
from sglog.format.index import IndexSummary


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
    assert ["'picture' is lost" in warnings()[0], "1 values" in warnings()[1]] == [True, True]
