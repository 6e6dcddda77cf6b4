"""How long rows that W&B does not show yet are waited for."""

import json
import time

from hypothesis import given
from hypothesis import strategies as st

from sglog.backends.wandb import ingestion
from sglog.format.records import Position


@given(st.floats(0, 10_000), st.none() | st.floats(0, 10_000), st.booleans())
def test_the_wait_for_late_rows_is_bounded_and_outlives_the_process(age, lag, accepted):
    handed = time.time() - age
    sent = ingestion.Ingestion(Position(1, 1), handed, Position(1, 9), handed, lag, accepted)
    restored = ingestion.Ingestion.restored(json.loads(json.dumps(sent.saved())))
    assert restored == sent
    assert not restored.may_be_on_its_way(Position(1, 9))
    is_awaited = restored.may_be_on_its_way(Position())
    if age < 2 or age < min(590 if accepted else lag or 0, 590):
        assert is_awaited
    if age > 600:
        assert not is_awaited
