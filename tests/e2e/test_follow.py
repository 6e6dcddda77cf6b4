"""`sglog sync --follow` beside real jobs, with the wandb client and an S3 server."""

import json
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from following import Cluster
from processes import posix_only, sync, wait_for
from readers import RUN, manifest, points, wandb_points
from s3_server import aws_env
from samples import sample

pytestmark = [pytest.mark.slow, posix_only]


@pytest.fixture
def cluster():
    Path("runs").mkdir()
    with Cluster() as cluster:
        yield cluster


def curve(count):
    return [(step, step) for step in range(count)]


def wait_for_rows(server, count, run=0):
    server.wait_for(lambda: server.runs[run:] and len(server.runs[run].history) >= count, 120)
    assert wandb_points(server.runs[run], "x") == curve(count)


def stored_status(bucket, prefix="experiment"):
    return json.loads(bucket.contents(f"{prefix}/").get("run.json", "{}")).get("status")


def holds_the_records(bucket, folder=RUN, prefix="experiment"):
    stored = bucket.contents(f"{prefix}/")
    segments = {name: data for name, data in stored.items() if name.startswith("records")}
    return segments == {path.name: path.read_bytes() for path in folder.glob("records*")}


@pytest.mark.oldest
def test_an_offline_job_is_killed_and_requeued_while_followed(
    cluster, wandb_server, bucket, closed_url
):
    def launch():
        logger = f"WandbLogger(resumed=True, storage_location='{bucket.url}', close_timeout=600)"
        return cluster.job(logger, WANDB_MODE="offline", **aws_env(closed_url))

    follower = cluster.follower("runs", "--timeout=10")
    job = cluster.job(
        f"WandbLogger(storage_location='{bucket.url}')", WANDB_MODE="offline", **aws_env(closed_url)
    )
    job.do("log(range(10)); logger.add_checkpoint('last', {'step': 9})")
    wait_for_rows(wandb_server, 10)
    wait_for(lambda: "last.pth" in bucket.names("experiment/") and holds_the_records(bucket))
    (run,) = wandb_server.runs
    assert (run.state, stored_status(bucket)) == ("running", "running")
    assert f"sglog sync --follow {RUN.absolute()}" in sync(RUN, expect=2).stderr

    job.do("log(range(10, 20))")
    cluster.kill(job)
    assert "node7 died without closing" in follower.wait_for("died")["message"]
    follower.wait_for("ended", destination="wandb")
    wait_for(lambda: stored_status(bucket) == "interrupted")
    assert (wandb_points(run, "x"), run.exit_code) == (curve(20), 255)
    assert manifest()["status"] == "running"  # the follower leaves the job's files alone

    job = launch()
    job.do("assert os.path.exists(logger.download_remote_ckpt('last')); log(range(20, 30))")
    wait_for_rows(wandb_server, 30)
    assert run.state == "running"

    cluster.kill(follower)
    job.do("log(range(30, 40))")
    follower = cluster.follower("runs", "--timeout=10")
    wait_for_rows(wandb_server, 40)
    follower.wait_for("sending", destination=f"{bucket.url}/experiment")
    assert job.end("log(range(40, 50))") == 0  # without waiting out its close_timeout
    follower.wait_for("ended", destination="wandb")
    wait_for(lambda: stored_status(bucket) == "finished")
    assert (wandb_server.runs, wandb_points(run, "x"), run.exit_code) == ([run], curve(50), 0)
    assert holds_the_records(bucket) and "last.pth" in run.files
    assert not follower.reported("problem") and follower.stop(signal.SIGTERM) == 143


def test_a_job_and_two_followers_take_turns(cluster, wandb_server, closed_url, capfd):
    followers = [cluster.follower("runs"), cluster.follower("runs")]

    def sending():
        return [len(follower.reported("sending")) for follower in followers]

    job = cluster.job("WandbLogger()", WANDB_BASE_URL=closed_url)
    job.do("log(range(10))")
    wait_for_rows(wandb_server, 10)
    wait_for(lambda: sum(sending()))
    assert sorted(sending()) == [0, 1]
    (run,) = wandb_server.runs

    # Requeued at once, on a node that does reach W&B.
    cluster.kill(job)
    job = cluster.job("WandbLogger(resumed=True)")
    job.do("import wandb; wandb.log({'own': 1})")
    job.do("log(range(10, 20))")
    wait_for(lambda: any("own" in row for row in run.history), timeout=120)  # from the job itself
    assert job.end("log(range(20, 30)); sys.exit(3)") == 3
    assert (wandb_points(run, "x"), run.exit_code) == (curve(30), 1)
    assert [follower.stop(signal.SIGINT) for follower in followers] == [130, 130]
    assert sum(sending()) == 1 and "Traceback" not in capfd.readouterr().err


def test_a_run_with_only_tensorboard_and_the_one_that_sets_it_aside(cluster, wandb_server):
    _, _, _, *arguments = shlex.split(sample("following.md", "--to wandb"))
    follower = cluster.follower(*arguments)
    job = cluster.job("TensorBoardLogger()")
    job.do("log(range(10))")
    wait_for_rows(wandb_server, 10)

    # Stopped, the follower leaves the run open for the next one.
    assert follower.stop(signal.SIGINT) == 130 and follower.reported("left")
    assert wandb_server.runs[0].state == "running"
    follower = cluster.follower(*arguments)
    job.do("log(range(10, 15))")
    wait_for_rows(wandb_server, 15)

    # Killed alone, it leaves a client behind that may still hold rows.
    job.do("log(range(15, 18))")
    follower.stop(signal.SIGKILL)
    follower = cluster.follower(*arguments)
    wait_for_rows(wandb_server, 18)

    job.do("log(range(18, 20)); logger.close(); logger = sglog.TensorBoardLogger(); log(range(5))")
    (earlier,) = RUN.absolute().glob("previous/*")
    follower.wait_for("ended", run=str(earlier))
    wait_for_rows(wandb_server, 5, run=1)
    first, second = wandb_server.runs
    assert (first.id, second.id) == (manifest(earlier)["id"], manifest()["id"])
    assert (wandb_points(first, "x"), first.state, second.state) == (
        curve(20),
        "finished",
        "running",
    )
    assert first.entity == "lab"


def test_a_suspended_job_is_followed_again_when_it_stirs(cluster):
    copy = Path("store/experiment")
    follower = cluster.follower("runs", "--to=./store", "--timeout=6")
    job = cluster.job("TensorBoardLogger(upload_interval=1)")
    job.do("log(range(5))")
    follower.wait_for("sending")
    job.process.send_signal(signal.SIGSTOP)
    assert follower.wait_for("ended")["message"].startswith("interrupted")
    assert (manifest(copy)["status"], points("x", copy)) == ("interrupted", curve(5))

    job.process.send_signal(signal.SIGCONT)
    wait_for(lambda: manifest(copy)["status"] == "running")
    assert job.end("log(range(5, 10))") == 0
    wait_for(lambda: manifest(copy)["status"] == "finished")
    assert points("x", copy) == curve(10)


def test_a_job_on_the_same_machine_is_known_dead_at_once(cluster):
    job = cluster.job("TensorBoardLogger(experiment_name='red \\x9b31m')", prelude="")
    command = [sys.executable, "-m", "sglog", "sync", "--follow", "runs", "--timeout=3600"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([*command, "--to=./store"], text=True, **pipes) as follower:
        try:
            lines = [follower.stdout.readline()]
            cluster.kill(job)
            lines += [follower.stdout.readline() for _ in range(2)]
        finally:
            follower.send_signal(signal.SIGHUP)
    assert follower.returncode == 129 and "\x9b" not in "".join(lines)
    expected = ["sending to", "died without closing the run", "interrupted, and"]
    assert all(words in line for words, line in zip(expected, lines, strict=True)), lines


def test_the_wandb_client_prints_nothing(cluster, wandb_server, monkeypatch, capfd):
    assert cluster.job("WandbLogger()", WANDB_MODE="offline").end("log(range(3))") == 0
    monkeypatch.delenv("WANDB_SILENT")
    capfd.readouterr()
    cluster.follower("runs").wait_for("ended")
    assert wandb_points(wandb_server.runs[0], "x") == curve(3)
    assert "wandb:" not in capfd.readouterr().err
