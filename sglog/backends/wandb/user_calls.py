"""The user's own `wandb.log` and `define_metric` calls on a run that sglog logs to as well.

W&B has one step counter a run, and drops a row whose `step=` is below it. sglog's rows move that
counter on, so the user's step is sent as an axis of its own, as sglog's are.
"""

from __future__ import annotations

import collections
import contextlib
import operator
import os
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from typing import Any

import wandb

from sglog.backends.wandb.internals import ClientRun
from sglog.backends.wandb.metrics import Definition, MetricDefinitions, Name, escaped

_AXIS = "step"
_MAX_WAITING_ROWS = 1000  # they can hold pictures


class UserCalls:
    """Stands in for `log` and `define_metric` of each client run that one logger uses."""

    def __init__(self, metrics: MetricDefinitions) -> None:
        self._metrics = metrics
        self._run: ClientRun = None
        self._is_live = False
        self._step: int | None = None  # the user's, from the first `step=` on
        self._uncommitted: dict[str, Any] = {}
        self._waiting: collections.deque[dict[str, Any]] = collections.deque(
            maxlen=_MAX_WAITING_ROWS
        )
        self._lock, self._pid = threading.RLock(), os.getpid()

    def attach(self, run: ClientRun, is_live: bool) -> None:
        """Take over the calls on `run`. Rows wait for a live run while it is a placeholder."""
        with self._lock:
            self._run, self._is_live = run, is_live
            targets: list[Any] = [run, wandb] if wandb.run is run else [run]
            for target in targets:
                target.log, target.define_metric = self.log, self.define_metric
            self._send_waiting()

    def pause(self) -> None:
        """Keep rows until the next `attach`, because this run no longer delivers them."""
        with self._lock:
            self._is_live = False

    def commit(self) -> None:
        """Send what was logged with `commit=False`, as the client does when a run finishes."""
        if self._uncommitted:
            self.log({})

    def log(self, data: Any, step: int | None = None, commit: bool | None = None) -> None:
        """Do as `wandb.log`, but with `step` as an axis, and in a row apart from sglog's."""
        is_valid = isinstance(data, Mapping) and all(isinstance(key, str) for key in data)
        if os.getpid() != self._pid:
            return type(self._run).log(self._run, data, step, commit)  # type: ignore[no-any-return]
        if not is_valid:
            raise TypeError("wandb.log takes a dictionary whose keys are strings")
        with self._lock:
            if step is not None:
                if self._step not in (None, step):
                    self.commit()
                self._step = operator.index(step)
            if commit is False and step is None:
                self._uncommitted.update(_snapshot(data))
                return None
            row, self._uncommitted = {**self._uncommitted, **data}, {}
            if self._step is not None:
                self._add_axis(row)
                self._step += bool(commit or step is None)
            self._send(row)
        return None

    def _add_axis(self, row: dict[str, Any]) -> None:
        axis = f"{_AXIS} (axis)" if _AXIS in row else _AXIS
        if names := list(_defined_names(row)):
            self._metrics.add_axes(dict.fromkeys(names, axis))
            row[axis] = self._step

    def _send(self, row: dict[str, Any]) -> None:
        if self._is_live:
            with contextlib.suppress(ConnectionError):  # the service has died, and is restarted
                self._metrics.publish()
                type(self._run).log(self._run, row)
                return
        self._waiting.append({"_timestamp": time.time(), **_snapshot(row)})

    def _send_waiting(self) -> None:
        for _ in range(len(self._waiting) if self._is_live else 0):
            # Such as a value that is not JSON. Its caller is long gone, and the client has said so.
            with contextlib.suppress(TypeError, ValueError):
                self._send(self._waiting.popleft())

    def define_metric(self, name: str, *args: Any, **kwargs: Any) -> Any:
        """Do as `run.define_metric`, also for the keys that sglog has defined."""
        with self._lock:
            metric = None
            with contextlib.suppress(ConnectionError):
                if self._is_live:
                    metric = type(self._run).define_metric(self._run, name, *args, **kwargs)
            self._metrics.add_users(Name(name, name.endswith("*")), *_read(*args, **kwargs))
            if metric is not None:
                self._metrics.publish()
            return name if metric is None else metric  # either serves as a `step_metric`


def _read(
    step_metric: Any = None,
    step_sync: bool | None = None,
    hidden: bool | None = None,
    summary: str | None = None,
    *rest: Any,
    overwrite: bool | None = None,
    goal: str | None = None,
) -> tuple[Definition, bool]:
    """The definition in the arguments of `define_metric`, and whether it replaces earlier ones."""
    axis = step_metric if isinstance(step_metric, str | None) else step_metric.name
    syncs = axis is not None if step_sync is None else step_sync
    kinds = tuple(sorted(summary.lower().split(","))) if summary else ()
    return Definition(axis, syncs, bool(hidden), kinds), bool(overwrite or True in rest)


def _defined_names(row: Mapping[str, Any]) -> Iterator[str]:
    for key, value in row.items():
        if isinstance(value, Mapping):
            yield from (f"{escaped(key)}.{name}" for name in _defined_names(value))
        elif not str(key).startswith("_"):
            yield escaped(str(key))


def _snapshot(value: Any) -> Any:
    """A copy of what training may change in place before the row is sent."""
    torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
    if isinstance(value, Mapping):
        return {key: _snapshot(item) for key, item in value.items()}
    if torch is not None and isinstance(value, torch.Tensor):
        return value.detach().clone()
    is_array = isinstance(value, list) or (numpy is not None and isinstance(value, numpy.ndarray))
    return value.copy() if is_array else value
