"""Transfers to and from MinIO beside boto3, over a slow link and over plain loopback."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path

import boto3
import numpy as np
import psutil
import torch
from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from fault_proxy import FaultProxy
from rounds import Figures, compare, in_turn, scratch, timed
from s3_server import HAS_MINIO, Bucket, aws_env, running_s3

import sglog

BYTES_A_SECOND, LATENCY = 10**7, 0.02  # of each connection, and of each request
CHECKPOINT_BYTES, IMAGES = 192 * 10**6, 500


def storage(rounds: int) -> None:
    if not HAS_MINIO:
        print("\nStorage is left out, since minio is not on PATH")
        return
    with running_s3() as port, _slow_link(port) as slow:
        bucket, plain = Bucket(port, "benchmark"), f"http://127.0.0.1:{port}"
        os.environ.update(aws_env(plain))
        _memory(bucket)
        _checkpoint("192 MB on plain loopback", bucket, rounds)
        _store_images(bucket)
        os.environ.update(aws_env(slow))
        _checkpoint("192 MB at 10 MB/s a connection, 20 ms", bucket, rounds)
        _resume(bucket, rounds)


@contextlib.contextmanager
def _slow_link(port: int) -> Iterator[str]:
    """Yield the URL of a proxy, which has a process of its own so as not to share the GIL."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    (process := context.Process(target=_serve, args=(port, theirs), daemon=True)).start()
    try:
        yield ours.recv()
    finally:
        process.kill()


def _serve(port: int, parent: Connection) -> None:
    with FaultProxy(port) as proxy:
        proxy.bytes_a_second, proxy.latency = BYTES_A_SECOND, LATENCY
        parent.send(proxy.url)
        parent.recv()


def _logger(bucket: Bucket, name: str, folder: Path, resumed: bool = False) -> sglog.BaseLogger:
    return sglog.TensorBoardLogger(
        "", name, bucket.url, resumed, checkpoints_dir_path=folder, strict=True
    )


def _save(logger: sglog.BaseLogger, weights: torch.Tensor) -> None:
    logger.add_checkpoint("c", weights)
    logger.close()


def _verify(path: str | Path, weights: torch.Tensor) -> None:
    if not torch.equal(torch.load(path), weights):
        raise AssertionError("the checkpoint that came back differs")


def _empty(bucket: Bucket, name: str) -> None:
    for key in bucket.names(name):
        bucket.client.delete_object(Bucket=bucket.name, Key=name + key)


def _checkpoint(title: str, bucket: Bucket, rounds: int) -> None:
    """sglog's upload counts all of `close()`, and both of its times include syncing to the disk."""
    weights = torch.rand(CHECKPOINT_BYTES // 4)

    def with_sglog(folder: Path) -> Figures:
        logger = _logger(bucket, name := uuid.uuid4().hex, folder / "first")
        up = timed(lambda: _save(logger, weights))
        with _logger(bucket, name, folder / "second", resumed=True) as resumed:
            down = timed(lambda: resumed.download_remote_ckpt("c"))
        _verify(folder / "second/c.pth", weights)
        _empty(bucket, name)
        return up, down

    def with_boto3(connections: int) -> Callable[[Path], Figures]:
        def measure(folder: Path) -> Figures:
            config = Config(max_pool_connections=connections)
            client = boto3.session.Session().client("s3", config=config)
            transfer = {"Config": TransferConfig(max_concurrency=connections)}
            saved, back, key = str(folder / "saved"), str(folder / "back"), uuid.uuid4().hex
            up = timed(lambda: torch.save(weights, saved))
            up += timed(lambda: client.upload_file(saved, bucket.name, key, **transfer))
            down = timed(lambda: client.download_file(bucket.name, key, back, **transfer))
            _verify(back, weights)
            _empty(bucket, key)
            return up, down

        return measure

    contenders = {
        "sglog": with_sglog,
        "boto3's defaults (10 connections)": with_boto3(10),
        "boto3 with 32 connections": with_boto3(32),
    }
    compare(title, ("save and upload", "download"), in_turn(contenders, rounds))


def _store_images(bucket: Bucket) -> None:
    random = np.random.default_rng(0)
    with scratch() as folder, _logger(bucket, "images", folder) as logger:
        for step in range(IMAGES):
            logger.add_scalar("loss", 1 / (step + 1), step)
            pixels = random.integers(0, 256, (3, 64, 64), np.uint8)
            logger.add_image("sample", pixels, global_step=step)


def _resume(bucket: Bucket, rounds: int) -> None:
    """Both times include making the client."""

    def with_sglog(folder: Path) -> Figures:
        with contextlib.ExitStack() as stack:

            def start() -> None:
                logger = stack.enter_context(_logger(bucket, "images", folder, resumed=True))
                logger.add_scalar("loss", 0.0)

            seconds = timed(start)
        if len(sglog.read_run(folder).steps("sample")) != IMAGES:
            raise AssertionError("the resumed run lacks its history")
        return (seconds,)

    def with_threads(folder: Path) -> Figures:
        def fetch_all() -> None:
            client = boto3.session.Session().client("s3")

            def fetch(key: str) -> None:
                (folder / key).parent.mkdir(parents=True, exist_ok=True)
                answer = client.get_object(Bucket=bucket.name, Key=key)
                (folder / key).write_bytes(answer["Body"].read())

            listed = client.list_objects_v2(Bucket=bucket.name, Prefix="images/")
            with ThreadPoolExecutor(10) as threads:
                list(threads.map(fetch, (item["Key"] for item in listed["Contents"])))

        return (timed(fetch_all),)

    results = in_turn({"sglog": with_sglog, "all files, on ten threads": with_threads}, rounds)
    compare("An empty disk and 500 stored images", ("until training starts",), results)


def _memory(bucket: Bucket) -> None:
    weights = torch.rand(2**30 // 4)
    with scratch() as folder:
        logger = _logger(bucket, "large", folder / "first")
        up = _extra_mib(lambda: _save(logger, weights))
        with _logger(bucket, "large", folder / "second", resumed=True) as resumed:
            down = _extra_mib(lambda: resumed.download_remote_ckpt("c"))
    _empty(bucket, "large")
    print(f"\nExtra memory for a 1 GiB checkpoint: {up:.0f} MiB up, {down:.0f} MiB down")


def _extra_mib(work: Callable[[], object]) -> float:
    """Return by how much the process's resident memory peaks during `work`."""
    process, is_done = psutil.Process(), threading.Event()
    samples = [process.memory_info().rss]

    def sample() -> None:
        while not is_done.wait(0.005):
            samples.append(process.memory_info().rss)

    (sampler := threading.Thread(target=sample)).start()
    try:
        work()
    finally:
        is_done.set()
        sampler.join()
    return (max(samples) - samples[0]) / 2**20
