"""What must stay flat as a run grows, and what a process pays before it logs."""

from __future__ import annotations

import os
import shutil
import statistics
import subprocess
import sys
import time
import timeit
from pathlib import Path

import numpy as np
import psutil
from contenders import open_sglog
from rounds import duration, scratch, timed

import sglog

MILLION = 1_000_000


def start(rounds: int) -> None:
    code = "import time; t = time.perf_counter(); import sglog; print(time.perf_counter() - t)"
    with scratch() as cache:  # pip compiles what it installs; here the first import does
        env = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(cache)}
        command = [sys.executable, "-c", code]
        _, *imports = (float(subprocess.check_output(command, env=env)) for _ in range(rounds + 1))
    logger = sglog.TensorBoardLogger(main_rank=1)
    calls = timeit.repeat("logger.add_scalar('loss', 0.5, 1)", globals=locals(), repeat=rounds)
    print(f"\nimport sglog: {duration(statistics.median(imports))}")
    print(f"A call on a silent rank: {duration(statistics.median(calls) / MILLION)}")


def _count_lines(folder: Path) -> int:
    return sum(path.read_bytes().count(b"\n") for path in folder.glob("records.*.jsonl"))


def long_run(rounds: int) -> None:
    """10M scalars, in one go whatever `rounds` says."""
    tags, process = [f"work/metric_{n}" for n in range(10)], psutil.Process()
    with scratch() as folder:
        logger = open_sglog(folder)

        def log_a_million(first: int) -> None:
            for step in range(first, first + MILLION // 10):
                for tag in tags:
                    logger.add_scalar(tag, 1 / (step + 1), step)
            logger.flush()

        times, sizes = [], []
        for first in range(0, MILLION, MILLION // 10):
            times.append(timed(lambda first=first: log_a_million(first)) / MILLION)
            sizes.append(process.memory_info().rss / MILLION)
        logger.close()
        if (count := _count_lines(folder)) != 10 * MILLION:
            raise AssertionError(f"{count} records were written")

        def resume() -> None:
            with sglog.TensorBoardLogger(checkpoints_dir_path=folder, resumed=True) as resumed:
                resumed.add_scalar(tags[0], 0.0)

        print(f"\nA record in each million of ten: {', '.join(map(duration, times))}")
        print(f"Memory from 1M to 10M scalars: {sizes[-1] - sizes[0]:+.1f} MB")
        print(f"Resuming that run, logging once and closing: {duration(timed(resume))}")
        shutil.rmtree(folder / ".sglog")
        print(f"The same without its index, as on a new machine: {duration(timed(resume))}")


def uploads(rounds: int) -> None:
    from fault_proxy import FaultProxy
    from s3_server import Bucket, aws_env, running_s3

    print()
    with running_s3() as port, FaultProxy(port) as proxy:
        os.environ.update(aws_env(proxy.url))
        for pause in (0, 0.1):
            with scratch() as folder:
                bucket, before = Bucket(port, f"paused-{int(1000 * pause)}"), proxy.received
                with sglog.TensorBoardLogger(
                    "", "run", bucket.url, checkpoints_dir_path=folder
                ) as logger:
                    for call in range(1000):
                        for step in range(10 * call, 10 * call + 10):
                            logger.add_scalars({f"m{n}": n / (step + 1) for n in range(10)}, step)
                        logger.upload()
                        time.sleep(pause)
                stored = bucket.contents("run/")
                if any(stored[path.name] != path.read_bytes() for path in folder.glob("[re]*")):
                    raise AssertionError("the bucket differs from the folder")
                ratio = (proxy.received - before) / sum(map(len, stored.values()))
                print(f"1,000 uploads {pause} s apart send {ratio:.2f} times the folder's size")
    for files in (100, 10_000):
        print(f"An upload of one new image after {files:,}: {duration(_upload_cost(files))} of CPU")


def _upload_cost(files: int) -> float:
    pixels = np.zeros((2, 2), np.uint8)
    with scratch() as root:
        store, costs = root / "store", []
        with sglog.TensorBoardLogger("", "run", store, checkpoints_dir_path=root / "run") as logger:

            def upload_until(step: int) -> None:
                logger.add_image("last", pixels, global_step=step)
                logger.upload()
                while not any(store.glob(f"run/media/image-last-*/{step}-*")):
                    time.sleep(0.05)
                time.sleep(0.2)

            for step in range(files):
                logger.add_image("earlier", pixels, global_step=step)
            for step in range(11):
                began = time.process_time()
                upload_until(step)
                costs.append(time.process_time() - began)
    return statistics.median(costs)
