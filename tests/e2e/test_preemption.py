"""A job that is pre-empted while a checkpoint is on its way to storage."""

import json

import pytest
from processes import posix_only, start, wait_for
from stored_runs import stored_points

pytestmark = posix_only


@pytest.mark.parametrize("handler", ["signal.SIG_DFL", "lambda *_: None"])
def test_the_records_arrive_while_the_checkpoint_is_still_going(bucket, s3_proxy, handler):
    s3_proxy.refuse = lambda request: request.path.endswith(".pth") and (503, "SlowDown")
    with start(f"""
        signal.signal(signal.SIGTERM, {handler})
        logger = sglog.TensorBoardLogger(storage_location="{bucket.url}", upload_interval=None)
        logger.add_checkpoint("c", 1)
        for step in range(1000):
            logger.add_scalar("x", step)
        print("ready")
        time.sleep(600)
    """) as job:
        job.terminate()
        wait_for(lambda: any("records" in name for name in bucket.names()))
        wait_for(lambda: stored_points(bucket, "x") == list(range(1000)))
        if handler == "signal.SIG_DFL":
            wait_for(lambda: json.loads(bucket.read("experiment/run.json"))["status"] != "running")
        assert "experiment/c.pth" not in bucket.names()
