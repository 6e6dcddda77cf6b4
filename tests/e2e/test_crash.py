import random

import pytest
from crash import Tally, crash_and_compare
from processes import posix_only

pytestmark = pytest.mark.slow


@posix_only
def test_a_run_survives_kills_at_random_moments(wandb_server, bucket, s3_proxy):
    tally = Tally()
    crash_and_compare(5, random.Random(0), wandb_server, bucket, s3_proxy, tally)
    assert tally.faults() == {}
    assert tally.records > 100
    assert tally.checkpoints_loaded > 0
