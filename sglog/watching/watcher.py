"""Keeping track of the models that one logger watches, and checking the arguments of `watch`."""

from __future__ import annotations

import contextlib
import itertools
import numbers
import os
from collections.abc import Callable, Iterator
from typing import Any

from torch import nn
from torch.optim import Optimizer

from sglog._util import ErrorReporter, describe_error, describe_value, to_list, unknown_name_message
from sglog.values import Call
from sglog.values.tensors import unwrapped
from sglog.watching import optimizer_hooks
from sglog.watching.model_watch import AXIS, ModelWatch, WatchSettings, norm_tag

_KINDS = {
    "gradients": ("gradients",),
    "parameters": ("parameters",),
    "all": ("gradients", "parameters"),
}
_CRITERION = "criterion/"


class Watcher:
    """Watches models for one logger: gives each a tag prefix, and passes it the optimizer steps.

    `submit` takes the calls to log. `last_step(tag, axis)` returns the last step that the run has
    for a tag, or None, so that a resumed run goes on counting. The watcher does nothing at the
    steps of a process other than `pid`, such as a fork.
    """

    def __init__(
        self,
        submit: Callable[[Call], None],
        last_step: Callable[[str, str], int | None],
        reporter: ErrorReporter,
    ) -> None:
        self.pid = os.getpid()
        self._submit, self._last_step, self._reporter = submit, last_step, reporter
        self._watches: list[ModelWatch] = []

    def watch(
        self,
        models: list[nn.Module],
        criterion: object,
        idx: int | None,
        graph: bool,
        settings: WatchSettings,
    ) -> None:
        """Start watching the models, and the criterion if it is a module with parameters.

        With `idx`, the prefixes count up from `graph_<idx>/`. With `graph`, each model's graph is
        logged too. Watching a model again replaces its settings.
        """
        if isinstance(criterion, str | int):  # as in `watch(model, "all")`
            message = (
                f"watch got {criterion!r} for its second argument, the criterion, and ignores it. "
                "Pass it as log= or log_freq=."
            )
            self._reporter.warn("criterion", message)
        prefixes = []
        for number, model in enumerate(models):
            earlier = self._find(model)
            prefix = earlier.prefix if earlier else self._free_prefix(number)
            prefixes.append(prefix if idx is None else f"graph_{idx + number}/")
            watch = self._start(model, prefixes[-1], settings)
            if graph:
                watch.catch_inputs()
        if isinstance(criterion, nn.Module) and list(criterion.parameters()):
            self._start(criterion, prefixes[0] + _CRITERION, settings)

    def _free_prefix(self, lowest: int) -> str:
        taken = {watch.prefix for watch in self._watches}
        prefixes = (f"graph_{number}/" if number else "" for number in itertools.count(lowest))
        return next(prefix for prefix in prefixes if prefix not in taken)

    def _start(self, model: nn.Module, prefix: str, settings: WatchSettings) -> ModelWatch:
        earlier = self._find(model)
        if any(watch.prefix == prefix and watch is not earlier for watch in self._watches):
            raise ValueError(f"watch: another model is being logged under {prefix!r}")
        if earlier:
            self._end(earlier, is_replaced=True)
        last = self._last_step(norm_tag(prefix, "parameters"), AXIS)
        first_step = 0 if last is None else last + settings.log_freq
        if not self._watches:
            optimizer_hooks.add_listener(self._on_step)
        self._watches.append(
            ModelWatch(model, prefix, settings, first_step, self._submit, self._reporter)
        )
        return self._watches[-1]

    def _find(self, model: nn.Module) -> ModelWatch | None:
        return next((w for w in self._watches if unwrapped(w.model) is unwrapped(model)), None)

    def unwatch(self, models: list[nn.Module] | None = None) -> None:
        """Stop watching these models and their criteria, or with None all of them."""
        ending = list(self._watches) if models is None else []
        for model in models or ():
            if found := self._find(model):
                prefixes = (found.prefix, found.prefix + _CRITERION)
                ending += [watch for watch in self._watches if watch.prefix in prefixes]
            else:
                message = f"unwatch: this {type(model).__name__} is not being watched."
                self._reporter.warn(f"unwatch {id(model)}", message)
        for watch in dict.fromkeys(ending):
            self._end(watch)

    def _end(self, watch: ModelWatch, is_replaced: bool = False) -> None:
        self._watches.remove(watch)
        if not self._watches:
            optimizer_hooks.remove_listener(self._on_step)
        with self._reporting_errors():
            watch.end(is_replaced)

    def flush(self) -> None:
        """Log the graph of each model whose inputs have been caught, without waiting for a step."""
        for watch in self._watches:
            with self._reporting_errors():
                watch.log_graph_if_caught()

    def _on_step(self, optimizer: Optimizer, outer: list[Optimizer], skipped: bool) -> None:
        for watch in list(self._watches) if self.pid == os.getpid() else ():
            with self._reporting_errors():
                watch.on_step(optimizer, outer, skipped)

    @contextlib.contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        """Turn an exception in the block into a warning, or when strict into a `LoggerError`."""
        try:
            yield
        except Exception as error:  # such as no memory left for a histogram
            self._reporter.fail("watch", f"watch left out a sample: {describe_error(error)}", error)
            self._reporter.raise_pending()


def to_models(models: Any) -> list[nn.Module]:
    """Check that `models` is a module, or a list or tuple of them, and return them as a list."""
    listed = list(models) if isinstance(models, list | tuple) and models else [models]
    for model in listed:
        if not isinstance(model, nn.Module):
            raise TypeError(
                f"expected a torch.nn.Module or a list of them, got {describe_value(model)}"
            )
    return listed


def to_settings(
    log: object, log_freq: object, optimizer: object, include: object, collective: bool
) -> WatchSettings:
    """Check the arguments of `BaseLogger.watch` that have these names, and bundle them."""
    if log is not None and not (isinstance(log, str) and log in _KINDS):
        raise ValueError(unknown_name_message("value for log", log, [*_KINDS, "None"]))
    optimizers = [] if optimizer is None else to_list(optimizer)
    if not all(hasattr(item, "param_groups") for item in optimizers):
        raise TypeError(f"expected optimizer to be one or a list, got {describe_value(optimizer)}")
    globs = ["*"] if include is None else to_list(include)
    if not all(isinstance(glob, str) for glob in globs):
        raise TypeError(f"expected include to be a glob or a list, got {describe_value(include)}")
    frequency = to_count("log_freq", log_freq, lowest=1)
    return WatchSettings(
        _KINDS.get(log or "", ()), frequency, (*optimizers,), (*globs,), collective
    )


def to_count(name: str, value: object, lowest: int) -> int:
    """Check that the argument called `name` is an integer from `lowest` up, and return it."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"expected {name} to be a whole number, got {describe_value(value)}")
    if int(value) < lowest:
        raise ValueError(f"expected {name} to be at least {lowest}, got {value}")
    return int(value)
