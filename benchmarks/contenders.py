"""sglog and its peers behind one small interface, and counting what each has written."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import expman
import trackio
import wandb
from tensorboard.compat.proto.event_pb2 import Event
from trackio.sqlite_storage import SQLiteStorage

import sglog
from sglog.format import tfrecord

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/helpers"))
import wandb_offline

Writer = Any  # has add_scalar, add_scalars, add_image, add_histogram and close
Open = Callable[[Path], Writer]


def open_sglog(folder: Path) -> Writer:
    return sglog.TensorBoardLogger(checkpoints_dir_path=folder)


def open_sglog_with_wandb(folder: Path) -> Writer:
    return sglog.WandbLogger(checkpoints_dir_path=folder)


class Peer:
    """A SummaryWriter. Its own `add_scalars` makes a run of each key, so this one loops."""

    def __init__(self, folder: Path, module: str = "torch.utils.tensorboard") -> None:
        self._writer = writer = importlib.import_module(module).SummaryWriter(str(folder))
        self.add_scalar, self.add_image = writer.add_scalar, writer.add_image
        self.add_histogram, self.close = writer.add_histogram, writer.close

    def add_scalars(self, scalars: dict[str, float], step: int) -> None:
        for tag, value in scalars.items():
            self._writer.add_scalar(tag, value, step)


def open_tensorboardx(folder: Path) -> Writer:
    return Peer(folder, "tensorboardX")


class Expman:
    """expman-rs, whose Rust core writes scalars in Arrow's formats. It takes no tensors."""

    def __init__(self, folder: Path) -> None:
        quiet = {"redirect_console": False, "system_metrics_interval_secs": 0}
        run = expman.Experiment("benchmark", base_dir=str(folder), **quiet)
        self.add_scalars, self.close = run.log_vector, run.close
        self._folder = run.run_dir

    def count(self, prefix: str) -> int:
        """Return how many values it has stored under tags that begin with `prefix`."""
        return _count_in(expman.read_metrics(self._folder), prefix)


class Trackio:
    """Trackio without a server or a Space, which writes to SQLite under `TRACKIO_DIR`."""

    def __init__(self, folder: Path) -> None:
        self._project = folder.name
        quiet = {"auto_log_gpu": False, "auto_log_cpu": False, "capture_console": False}
        self._run = trackio.init(self._project, embed=False, **quiet)
        self.add_scalars, self.close = self._run.log, trackio.finish

    def count(self, prefix: str) -> int:
        """Return how many values it has stored under tags that begin with `prefix`."""
        return _count_in(SQLiteStorage.get_logs(self._project, self._run.name), prefix)


DICT_ONLY = (Expman, Trackio)
"""The peers that take every step's values as a dict of floats, and count what they hold."""


def _count_in(rows: list[dict[str, Any]], prefix: str) -> int:
    return sum(tag.startswith(prefix) and row[tag] is not None for row in rows for tag in row)


class DirectMirror:
    """Each call goes to a SummaryWriter and then to `wandb.log`."""

    def __init__(self, folder: Path) -> None:
        self._writer = Peer(folder)  # which makes the folder
        self.run = wandb.init(dir=folder)

    def add_scalar(self, tag: str, value: float, step: int) -> None:
        self._writer.add_scalar(tag, value, step)
        self.run.log({tag: value, "global_step": step})

    def add_scalars(self, scalars: dict[str, float], step: int) -> None:
        self._writer.add_scalars(scalars, step)
        self.run.log({**scalars, "global_step": step})

    def add_image(self, tag: str, image: Any, global_step: int) -> None:
        self._writer.add_image(tag, image, global_step)
        # wandb casts without scaling, which would leave a black picture that encodes in no time.
        self.run.log({tag: wandb.Image((image * 255).byte()), "global_step": global_step})

    def add_histogram(self, tag: str, values: Any, bins: int, global_step: int) -> None:
        self._writer.add_histogram(tag, values, global_step, bins)
        self.run.log({tag: wandb.Histogram(values.detach().numpy()), "global_step": global_step})

    def close(self) -> None:
        self._writer.close()
        self.run.finish()


class MirrorByRow(DirectMirror):
    """A thriftier way: one `wandb.log` call for all the scalars of a step."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._row: dict[str, float] = {}

    def add_scalar(self, tag: str, value: float, step: int) -> None:
        self._writer.add_scalar(tag, value, step)
        if self._row.get("global_step", step) != step:
            self.run.log(self._row)
            self._row = {}
        self._row.update({tag: value, "global_step": step})

    def close(self) -> None:
        self.run.log(self._row)
        super().close()


def in_tensorboard(folder: Path, prefix: str) -> list[Any]:
    files = (tfrecord.unchecked_payloads(path.read_bytes()) for path in folder.glob("events.*"))
    values = (v for file in files for event in file for v in Event.FromString(event).summary.value)
    return [value for value in values if value.tag.startswith(prefix)]


def in_wandb(folder: Path, prefix: str) -> int | None:
    """How many values; None if there is no W&B run. Media has several keys, and one is `_type`."""
    if not (logs := list(folder.glob("wandb/offline-run-*/*.wandb"))):
        return None
    keys = (key for row in wandb_offline.history(logs[0]) for key in row if key.startswith(prefix))
    parts = (".bins", ".values", ".caption", ".format", ".height", ".width", ".path")
    parts += (".sha256", ".size")
    return sum(not key.endswith(parts) for key in keys)


def verify(folder: Path, prefix: str, expected: int, writer: Writer = None) -> None:
    """Raise unless each format that was written has `expected` values with this prefix."""
    if isinstance(writer, DICT_ONLY):
        counts = {type(writer).__name__: writer.count(prefix)}
    else:
        counts = {
            "TensorBoard": len(in_tensorboard(folder, prefix)),
            "W&B": in_wandb(folder, prefix),
        }
    for backend, count in counts.items():
        if count not in (expected, None):
            raise AssertionError(f"{backend} has {count} of {expected} values in {folder}")
