"""The event that a signal handler may set."""

import pytest

from sglog._util.event import SignalSafeEvent


@pytest.mark.parametrize("timeout", [0, 1e-9])
def test_a_short_wait_ends(timeout):
    bell = SignalSafeEvent()
    for _ in range(5000):
        bell.set()
        assert (bell.wait(timeout), bell.wait(timeout)) == (True, False)
