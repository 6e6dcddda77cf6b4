"""Steps of thousands of tags, online against the stand-in W&B server."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from unittest import mock

import wandb
from contenders import DirectMirror, Open, Writer, open_sglog_with_wandb
from rounds import Figures, compare, in_turn

STEPS = 10


class WandbAlone:
    def __init__(self, folder: Path) -> None:
        run = wandb.init(dir=folder)
        self.add_scalars, self.close = run.log, run.finish


def many_tags(rounds: int) -> None:
    contenders = {
        "sglog": open_sglog_with_wandb,
        "wandb.log alone": WandbAlone,
        "wandb.log and SummaryWriter": DirectMirror,
    }
    with _server() as count_arrived:
        for tags in (2500, 5000, 10_000):
            works = {
                name: partial(_log, open_writer, tags, count_arrived)
                for name, open_writer in contenders.items()
            }
            title = f"{STEPS} steps of {tags:,} tags"
            compare(title, ("in the calls", "in total"), in_turn(works, rounds))


def _log(open_writer: Open, tags: int, count_arrived: Callable[[], int], folder: Path) -> Figures:
    writer: Writer = open_writer(folder)
    rows = [{f"work/tag_{n}": n / (step + 7) for n in range(tags)} for step in range(STEPS)]
    began = time.perf_counter()
    for step, row in enumerate(rows):
        writer.add_scalars(row, step)
    called = time.perf_counter()
    writer.close()
    closed = time.perf_counter()
    if (arrived := count_arrived()) != STEPS * tags:
        raise AssertionError(f"W&B has {arrived} of {STEPS * tags} values")
    return called - began, closed - began


@contextlib.contextmanager
def _server() -> Iterator[Callable[[], int]]:
    """In a process of its own, so that its work is not done under the logger's GIL."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=_serve, args=(theirs,))
    process.start()

    def count_arrived() -> int:
        ours.send(True)
        return ours.recv()

    wandb.teardown()  # the client reads its variables once
    try:
        with mock.patch.dict(os.environ, ours.recv()):
            yield count_arrived
            wandb.teardown()
    finally:
        ours.send(False)
        process.join()


def _serve(pipe: Connection) -> None:
    from wandb_server import WandbServer

    with WandbServer() as server:
        pipe.send(server.env())
        while pipe.recv():
            rows = server.runs.pop().history
            pipe.send(sum(key.startswith("work/") for row in rows for key in row))
