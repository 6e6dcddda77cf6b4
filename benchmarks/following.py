"""Follow many live runs at once, and measure the follower's memory and how late the rows arrive.

The jobs share one process and log to TensorBoard. `sglog sync --follow --to wandb` sends them, with
the real client, to the stand-in W&B server on loopback.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from multiprocessing.sharedctypes import Synchronized
from multiprocessing.synchronize import Event
from pathlib import Path
from typing import TYPE_CHECKING

import psutil
from environment import isolate

if TYPE_CHECKING:
    from wandb_server import WandbServer

TAGS = 10
PERIODS = 5
LATE_SECONDS = 10


def jobs(root: str, count: int, rate: float, should_end: Event, steps: Synchronized[int]) -> None:
    """Log `rate` rows a second to each run. A row holds the time at which it was logged."""
    import sglog

    os.chdir(root)
    names = [f"run{number}" for number in range(count)]
    loggers = [sglog.TensorBoardLogger(experiment_name=name) for name in names]
    while not should_end.wait(1 / rate):
        for logger in loggers:
            row = {f"tag{number}": number * steps.value for number in range(1, TAGS)}
            logger.log({**row, "logged_at": time.monotonic()}, steps.value)
        steps.value += 1
    for logger in loggers:
        logger.close()


def usage(pid: int) -> tuple[float, float, float]:
    """Return the MiB of the follower, the MiB of the client's service, and their CPU seconds."""
    follower = psutil.Process(pid)
    family = [follower, *follower.children(recursive=True)]
    own, *others = (process.memory_info().rss / 2**20 for process in family)
    return own, sum(others), sum(sum(process.cpu_times()[:2]) for process in family)


def measure(server: WandbServer, pid: int, seconds: float) -> tuple[float, float]:
    """Print the follower's costs in each period. Returns when they began and ended."""
    print(f"{'seconds':>8}{'rows':>10}{'follower MiB':>14}{'client MiB':>12}{'cores':>8}")
    began, cpu = time.monotonic(), usage(pid)[2]
    for _ in range(PERIODS):
        time.sleep(seconds / PERIODS)
        earlier, (own, client, cpu) = cpu, usage(pid)
        rows = sum(len(run.rows) for run in server.runs)
        cores = (cpu - earlier) * PERIODS / seconds
        print(f"{time.monotonic() - began:8.0f}{rows:10,}{own:14.0f}{client:12.0f}{cores:8.2f}")
    return began, time.monotonic()


def report(server: WandbServer, began: float, ended: float, steps: int) -> bool:
    """Print how late the rows came. Returns whether each came once, and in time."""
    delays, faulty = [], 0
    for run in server.runs:
        rows = [(json.loads(row.line), row.shows_at) for row in run.rows]
        delays += [at - row["logged_at"] for row, at in rows if began <= row["logged_at"] <= ended]
        is_whole = [row["tag1"] for row, _ in rows] == list(range(steps))
        faulty += not (is_whole and run.state == "finished")
    print(f"Delay of {len(delays):,} rows, from the call to the server: ", end="")
    print(f"median {statistics.median(delays):.1f} s, longest {max(delays):.1f} s")
    print(f"Runs with a missing or repeated row, or a wrong status: {faulty}")
    return not faulty and max(delays) <= LATE_SECONDS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=50, help="default: 50")
    parser.add_argument("--rate", type=float, default=2, help="rows a second a run (default: 2)")
    parser.add_argument("--seconds", type=float, default=180, help="default: 180")
    given = parser.parse_args()

    isolate()
    sys.stdout.reconfigure(line_buffering=True)
    sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/helpers"))
    from wandb_server import WandbServer

    spawn = multiprocessing.get_context("spawn")
    should_end, steps = spawn.Event(), spawn.Value("q", 0)
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(WandbServer())
        root = stack.enter_context(tempfile.TemporaryDirectory())
        os.environ.update(server.env())
        del os.environ["WANDB_X_FILE_STREAM_TRANSMIT_INTERVAL"]  # the tests shorten it
        command = [sys.executable, "-m", "sglog", "sync", "--follow", root, "--to=wandb"]
        follower = stack.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL))
        stack.callback(follower.terminate)
        job = spawn.Process(target=jobs, args=[root, given.runs, given.rate, should_end, steps])
        job.start()
        stack.callback(job.join)
        stack.callback(should_end.set)

        started = time.monotonic()
        server.wait_for(lambda: sum(bool(run.rows) for run in server.runs) == given.runs, 600)
        print(f"{given.runs} runs of {given.rate:g} rows a second, with {TAGS} tags a row")
        print(f"Started all at once, each had rows in W&B after {time.monotonic() - started:.0f} s")
        began, ended = measure(server, follower.pid, given.seconds)
        should_end.set()
        server.wait_for(lambda: all(run.state != "running" for run in server.runs), 600)
        print(f"Closed all at once, each had ended in W&B after {time.monotonic() - ended:.0f} s")
        return 0 if report(server, began, ended, steps.value) else 1


if __name__ == "__main__":
    sys.exit(main())
