"""Checkpoints, watching a model, and a whole training loop."""

from __future__ import annotations

import functools
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch
import wandb
from calls import photographs
from contenders import DirectMirror, Open, in_wandb, open_sglog, open_sglog_with_wandb, verify
from rounds import Figures, compare, duration, in_turn, timed
from torch import nn


def checkpoint(rounds: int, device: str = "cpu") -> None:
    state = {f"layer{n}": torch.randn(2_500_000, device=device) for n in range(40)}

    def ours(folder: Path) -> Figures:
        with open_sglog(folder) as logger:
            for _ in range(2):  # the first allocates the buffers
                state["layer0"] += 1
                in_call = timed(lambda: logger.add_checkpoint("model", state, blocking=False))
                in_flush = timed(logger.flush)
        saved = torch.load(folder / "model.pth")
        if not all(torch.equal(saved[name], state[name].cpu()) for name in state):
            raise AssertionError("the checkpoint differs")
        return in_call, in_call + in_flush

    def peer(folder: Path) -> Figures:
        """In total: with the same fsync, the removal of the last file, and one copy."""
        buffers = {name: tensor.to("cpu", copy=True) for name, tensor in state.items()}
        for _ in range(2):
            with (folder / "new.pth").open("wb") as file:
                in_call = timed(lambda: torch.save(state, file))
                in_sync = timed(lambda: (file.flush(), os.fsync(file.fileno())))
            in_sync += timed(lambda: os.replace(folder / "new.pth", folder / "model.pth"))
        copy = timed(lambda: [buffers[name].copy_(state[name]) for name in state])
        return in_call, in_call + in_sync + copy

    results = in_turn(
        {"sglog, blocking=False": ours, "torch.save; in total, + fsync + a copy": peer}, rounds
    )
    compare(f"400 MB checkpoint from the {device}", ("in the call", "in total"), results)


def mlp(
    layers: int, width: int, batch: int, device: str
) -> tuple[nn.Module, Callable[[], torch.Tensor]]:
    """A model, and a function that trains it for one step."""
    torch.manual_seed(0)
    blocks = ((nn.Linear(width, width), nn.Tanh()) for _ in range(layers))
    model = nn.Sequential(*(module for block in blocks for module in block)).to(device)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    inputs = torch.randn(batch, width, device=device)

    def train() -> torch.Tensor:
        optimizer.zero_grad()
        loss = (model(inputs) - inputs).square().mean()
        loss.backward()
        optimizer.step()
        return loss

    return model, train


def watch(rounds: int, device: str = "cpu", steps: int = 100) -> None:
    def measure(open_logger: Open | None, folder: Path) -> Figures:
        model, train = mlp(20, 256, 64, device)  # 40 tensors, 1.3M parameters
        train().item()
        alone = timed(lambda: [train() for _ in range(steps)][-1].item())
        watcher = open_logger(folder) if open_logger else wandb.init(dir=folder)
        watcher.watch(model, log="all", log_freq=1)
        watched = timed(lambda: [(train(), open_logger or watcher.log({})) for _ in range(steps)])
        closing = timed(watcher.close if open_logger else watcher.finish)
        for kind in ("gradients/", "parameters/"):
            if open_logger:
                verify(folder, kind, 40 * steps)
            elif in_wandb(folder, kind) != 40 * steps:
                raise AssertionError(f"wandb.watch logged {in_wandb(folder, kind)} of {kind}")
        return ((watched + closing - alone) / steps,)

    openers = {"sglog": open_sglog, "sglog, with W&B": open_sglog_with_wandb, "wandb.watch": None}
    results = in_turn({n: functools.partial(measure, c) for n, c in openers.items()}, rounds)
    for name in ("sglog", "sglog, with W&B"):
        pair = {n: results[n] for n in (name, "wandb.watch")}
        compare(f"Watch all, every step, on the {device}", ("added to a step",), pair)


def training(rounds: int) -> None:
    threads = torch.get_num_threads()
    _training("Training on all cores", 160 * threads, rounds)
    torch.set_num_threads(max(1, threads - 1))
    _training("Training with a core to spare", 160 * torch.get_num_threads(), rounds)
    torch.set_num_threads(threads)


def _training(title: str, batch: int, rounds: int) -> None:
    """Logged and unlogged blocks alternate in one loop: a machine drifts by more than 2%."""
    model, train = mlp(4, 512, batch, "cpu")
    grid = torch.cat([photo[:, ::4, ::4] for photo in photographs(8)], 2)
    tags, block, blocks = [f"work/metric_{n}" for n in range(9)], 100, 3

    def measure(open_writer: Open, folder: Path) -> Figures:
        writer = open_writer(folder)

        def logged_block(first: int) -> None:
            writer.add_image("work/grid", grid.roll(first, 2), global_step=first)
            for name, parameter in model.named_parameters():
                writer.add_histogram(f"work/{name}", parameter, bins=64, global_step=first)
            for step in range(first, first + block):
                loss = train()
                writer.add_scalar("work/loss", loss.detach(), step)
                for number, tag in enumerate(tags):
                    writer.add_scalar(tag, 1 / (step + number + 1), step)

        def plain_block(steps: int) -> None:
            for _ in range(steps):
                train()

        plain, added = [], []
        for number in range(blocks):
            time.sleep(0.5)
            plain_block(5)
            plain.append(timed(lambda: plain_block(2 * block)) / 2)
            # Over a second of further steps pays for what the background still had to do.
            logged = timed(lambda n=number: (logged_block(n * block), plain_block(block)))
            added.append(logged - 2 * plain[-1])
        writer.close()
        verify(folder, "work", blocks * (10 * block + 1 + len(list(model.parameters()))))
        return statistics.median(added) / block, statistics.median(plain) / block

    contenders = {"sglog": open_sglog_with_wandb, "direct mirroring": DirectMirror}
    results = in_turn({n: functools.partial(measure, c) for n, c in contenders.items()}, rounds)
    compare(title, ("added to a step",), {n: r[:1] for n, r in results.items()})
    for name, (added, step) in results.items():
        print(f"  {name} slows a step of {duration(step)} by {added / step:.1%}")
