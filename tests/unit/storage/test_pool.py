import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sglog.storage import in_parallel, threads_kept_ready
from sglog.storage.pool import THREADS


@given(st.lists(st.lists(st.integers(), max_size=4), max_size=40), st.integers(1, 40))
def test_results_keep_their_order_at_any_depth(rows, limit):
    assert in_parallel(lambda row: in_parallel(abs, row, limit), rows, limit) == [
        list(map(abs, row)) for row in rows
    ]


def test_all_items_run_and_the_first_error_is_raised():
    ran = []

    def work(number):
        ran.append(number)
        if number % 10 == 3:
            raise KeyError(number)

    with pytest.raises(KeyError, match=r"^3$"):
        in_parallel(work, range(100))
    assert sorted(ran) == list(range(100))


@threads_kept_ready()  # or an idle one could end just after it was counted
def test_a_call_does_not_wait_while_another_has_every_thread():
    all_busy, may_end = threading.Barrier(THREADS + 2, timeout=60), threading.Event()

    def hold(_):
        all_busy.wait()
        may_end.wait(60)

    busy = threading.Thread(target=in_parallel, args=(hold, range(THREADS + 1), THREADS + 1))
    busy.start()
    all_busy.wait()
    assert in_parallel(lambda _: may_end.is_set(), range(3)) == [False] * 3
    may_end.set()
    busy.join()
