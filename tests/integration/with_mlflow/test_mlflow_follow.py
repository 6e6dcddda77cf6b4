"""`sglog sync --follow` for jobs whose way to MLflow is cut."""

from pathlib import Path

import pytest
from fault_proxy import FaultProxy
from following import Cluster
from processes import posix_only, wait_for


@posix_only
@pytest.mark.slow
def test_a_job_is_killed_and_requeued_while_followed(held, mlflow_port, closed_url):
    def launch(way_out):
        cut_off = {"http_proxy": way_out, "no_proxy": "", "NO_PROXY": ""}
        return cluster.job("MLflowLogger(resumed=True, close_timeout=600)", **cut_off)

    def wait_for_rows(count, status):
        wait_for(lambda: len(held().points("x")) >= count and held().info.status == status, 120)
        assert held().points("x") == [(step, step) for step in range(count)]

    Path("runs").mkdir()
    with Cluster() as cluster, FaultProxy(mlflow_port) as black_hole:
        black_hole.set_outage("hang")
        follower = cluster.follower("runs", "--timeout=10")
        job = launch(closed_url)
        job.do("log(range(10))")
        wait_for(lambda: list(Path("runs").glob("*/mlflow_id.*")), 120)
        wait_for_rows(10, "RUNNING")

        job.do("log(range(10, 20))")
        cluster.kill(job)
        follower.wait_for("died")
        wait_for_rows(20, "KILLED")

        job = launch(black_hole.url)
        job.do("log(range(20, 30))")
        wait_for_rows(30, "RUNNING")

        cluster.kill(follower)
        job.do("log(range(30, 40))")
        follower = cluster.follower("runs")
        wait_for_rows(40, "RUNNING")
        assert job.end("log(range(40, 50))") == 0
        wait_for_rows(50, "FINISHED")
        assert not follower.reported("problem")
