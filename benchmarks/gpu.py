"""Logging CUDA tensors: what it costs a loop that keeps the device busy."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path

import models
import torch
from contenders import Open, Peer, open_sglog, verify
from rounds import Figures, compare, duration, in_turn, timed

CONTENDERS: dict[str, Open] = {"sglog": open_sglog, "SummaryWriter": Peer}


def _scalar(rounds: int) -> None:
    _, train = models.mlp(8, 4096, 1024, "cuda")
    steps = 100

    def measure(open_writer: Open, folder: Path) -> Figures:
        writer = open_writer(folder)

        def log(step: int) -> float:
            return timed(functools.partial(writer.add_scalar, "work/loss", train().detach(), step))

        def run(step_once: Callable[[int], object]) -> float:
            return timed(lambda: ([step_once(n) for n in range(steps)], torch.cuda.synchronize()))

        # One step ahead of the device. Hundreds ahead, any CUDA call waits for room in its queue.
        in_calls = [(torch.cuda.synchronize(), log(step - steps))[1] for step in range(steps)]
        alone, with_logging = run(lambda _: train().detach()), run(log)
        writer.close()
        verify(folder, "work", 2 * steps)
        return sorted(in_calls)[steps // 2], with_logging / steps, alone / steps

    results = in_turn({n: functools.partial(measure, c) for n, c in CONTENDERS.items()}, rounds)
    compare(
        "A CUDA loss every step", ("in the call", "a step"), {n: r[:2] for n, r in results.items()}
    )
    print(f"  a step without logging takes {duration(results['sglog'][2])}")


def _histogram(rounds: int) -> None:
    tensors = [torch.randn(16_000_000, device="cuda") for _ in range(5)]

    def measure(open_writer: Open, folder: Path) -> Figures:
        writer = open_writer(folder)
        add = functools.partial(writer.add_histogram, "work", bins=64)
        in_call = timed(lambda: [add(values, global_step=n) for n, values in enumerate(tensors)])
        in_close = timed(writer.close)
        verify(folder, "work", len(tensors))
        return in_call / len(tensors), (in_call + in_close) / len(tensors)

    results = in_turn({n: functools.partial(measure, c) for n, c in CONTENDERS.items()}, rounds)
    compare("Histogram of 16M CUDA floats", ("in the call", "in total"), results)


def gpu(rounds: int) -> None:
    print(f"\n{torch.cuda.get_device_name()}")
    _scalar(rounds)
    _histogram(rounds)
    models.checkpoint(rounds, "cuda")
    models.watch(rounds, "cuda", steps=20)
