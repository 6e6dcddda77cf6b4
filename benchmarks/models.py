"""Checkpoints, and watching a model."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from pathlib import Path

import torch
import wandb
from contenders import Open, in_wandb, open_sglog, open_sglog_with_wandb, verify
from rounds import Comparison, Figures, compare, in_turn, timed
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


def watch(rounds: int, device: str = "cpu", steps: int = 50) -> list[Comparison]:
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
    return [
        compare(
            f"Watch all, every step, on the {device}{name.removeprefix('sglog')}",
            ("added to a step",),
            {n: results[n] for n in (name, "wandb.watch")},
        )
        for name in ("sglog", "sglog, with W&B")
    ]
