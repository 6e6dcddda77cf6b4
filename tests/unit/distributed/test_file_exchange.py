"""Ranks that talk through a folder, here as threads."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from sglog import LoggerError
from sglog.distributed import FileExchange, GroupExchange


def run_ranks(folder, on_each, running=range(3), timeout=60):
    """Return each running rank's result or error. The main rank, 1, adds up what they report."""
    ranks = [FileExchange(GroupExchange(rank, 3, 1), folder, lambda: timeout) for rank in range(3)]

    def run(exchange):
        with exchange.taking_part():
            return exchange.run(lambda: on_each(exchange.rank), sum)

    with ThreadPoolExecutor(3) as pool:
        futures = [pool.submit(run, ranks[rank]) for rank in running]
    return [future.exception() or future.result() for future in futures]


def test_every_rank_gets_the_answer(tmp_path):
    assert run_ranks(tmp_path, lambda rank: 10**rank) == [111] * 3


def test_every_rank_gets_the_error(tmp_path):
    errors = run_ranks(tmp_path, lambda rank: 1 / (rank - 2))
    assert {(type(error), str(error)[:25]) for error in errors} == {
        (LoggerError, "rank 2: ZeroDivisionError")
    }


@pytest.mark.parametrize("dead", [1, 2])
def test_no_rank_waits_for_a_dead_one(tmp_path, dead):
    errors = run_ranks(tmp_path, int, running={0, 1, 2} - {dead}, timeout=0.05)
    assert [(type(error), "has died" in str(error)) for error in errors] == [
        (LoggerError, True)
    ] * 2
