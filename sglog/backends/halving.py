"""Finds the items for which a service refuses a batch, so that all the others arrive."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from sglog.backends.access import RefusedError

T = TypeVar("T")


def send_in_halves(
    batch: list[T],
    send: Callable[[list[T]], object],
    rule_out_other_causes: Callable[[], object],
    leave_out: Callable[[T, RefusedError], None],
) -> None:
    """Send a batch in order. One that is refused is halved, until an item stands alone.

    `rule_out_other_causes` is called after each refusal, and raises if no item is at fault.
    """
    try:
        send(batch)
    except RefusedError as error:
        rule_out_other_causes()
        if half := len(batch) // 2:
            send_in_halves(batch[:half], send, rule_out_other_causes, leave_out)
            send_in_halves(batch[half:], send, rule_out_other_causes, leave_out)
        elif batch:
            leave_out(batch[0], error)
