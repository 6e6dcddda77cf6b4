"""One watched model: counting its optimizer steps, and sampling it every so many."""

from __future__ import annotations

import fnmatch
import math
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils.hooks import RemovableHandle

from sglog._util import ErrorReporter
from sglog.format import ALERTS_TAG
from sglog.values import Call, Encoded, Payload
from sglog.values.encoders.alerts import alert_payload, announce
from sglog.values.encoders.graphs import graph_payload
from sglog.values.tensors import measure, models
from sglog.watching.inputs import InputCatcher
from sglog.watching.non_finite import BadGradient, NonFiniteGradDetector

AXIS = "optimizer_step"
_BINS = 64


@dataclass(frozen=True)
class WatchSettings:
    """The checked arguments of one call of `BaseLogger.watch`."""

    kinds: tuple[str, ...]  # which of "gradients" and "parameters" get histograms
    log_freq: int  # optimizer steps between samples
    optimizers: tuple[Optimizer, ...]  # if empty, whichever hold the model's parameters
    include: tuple[str, ...]  # globs of the parameter names that get histograms
    collective: bool  # whether every rank watches, so that sharded parameters can be measured


def norm_tag(prefix: str, kind: str) -> str:
    """Return the tag of a model's total norm, where `kind` is "gradients" or "parameters"."""
    return f"norms/{prefix}{kind}"


class ModelWatch:
    """Logs the histograms and norms of one model, every `log_freq` optimizer steps.

    Several optimizers can share a model, so one step can span several calls of `on_step`. A new
    step begins when a parameter is updated for the second time. `prefix` is the model's part of
    each tag: "", or a name that ends in "/".
    """

    def __init__(
        self,
        model: nn.Module,
        prefix: str,
        settings: WatchSettings,
        first_step: int,
        submit: Callable[[Call], None],
        reporter: ErrorReporter,
    ) -> None:
        self.model, self.prefix = model, prefix
        self._settings, self._first_step = settings, first_step
        self._submit, self._reporter = submit, reporter
        self._label = f"{type(models.unwrapped(model)).__name__} {prefix[:-1]}".strip()
        self._count = -1  # the index of the current step since watching began
        # The parameters updated in this step, and those skipped since. They are kept by name, not
        # by optimizer, because every rank must come to the same decisions.
        self._stepped: set[str] = set()
        self._skipped: set[str] = set()
        self._sampled_in: dict[str, int] = {}  # the period of each parameter's last sample
        self._parameters: dict[str, Tensor] = {}  # as at the last sample; none if unmeasurable
        self._squared_norms: dict[str, float] = {}  # of the gradients sampled in this step
        # For each optimizer: how many parameters it had, and the result of `_match` then.
        self._matches: weakref.WeakKeyDictionary[Optimizer, tuple[int, dict[str, Tensor]]]
        self._matches = weakref.WeakKeyDictionary()
        self._detector = NonFiniteGradDetector() if settings.kinds else None
        self._catcher: tuple[InputCatcher, RemovableHandle] | None = None

    @property
    def _step(self) -> int:
        return self._first_step + self._count

    def catch_inputs(self) -> None:
        """Hook the model to copy the inputs of its next forward pass, for `log_graph_if_caught`."""
        catcher = InputCatcher()
        try:
            self._catcher = catcher, self.model.register_forward_pre_hook(catcher, with_kwargs=True)
        except RuntimeError:  # a scripted module
            message = f"{self._label} takes no hooks, so log its graph with add_model_graph."
            self._reporter.warn(f"no graph {self.prefix}", message)

    def log_graph_if_caught(self) -> None:
        """Trace and log the model's graph, once, if a forward pass has supplied its inputs."""
        if self._catcher is not None and self._catcher[0].caught is not None:
            (catcher, hook), self._catcher = self._catcher, None
            hook.remove()
            graph = graph_payload(self.model, catcher.example_input(self.model))
            self._submit(Call([(self.prefix[:-1] or "graph", graph)], None, None, time.time()))

    def on_step(self, optimizer: Optimizer, outer: Sequence[Optimizer], skipped: bool) -> None:
        """Count an optimizer's step, check its gradients, and take a sample if one is due.

        `outer` are the optimizers whose `step` called this one's: together they take one step.
        `skipped` says that GradScaler skipped the update.
        """
        updated = self._updated_by(optimizer)
        if not updated or any(map(self._updated_by, outer)):
            return
        self.log_graph_if_caught()
        is_new_step = self._count < 0 or not self._stepped.isdisjoint(updated)
        count = self._count + is_new_step
        period = count // self._settings.log_freq
        is_due = bool(self._settings.kinds) and self._sampled_in.get(next(iter(updated))) != period
        # GradScaler calls a fused optimizer even after an overflow, and sets `found_inf` on it.
        # Reading that from a GPU means waiting, so it is done only for a sample.
        found_inf = getattr(optimizer, "found_inf", None)
        if isinstance(found_inf, Tensor) and (is_due or found_inf.is_cpu):
            skipped = skipped or bool(found_inf.item())
        gradients = {name: p.grad for name, p in updated.items() if p.grad is not None}
        if self._detector is not None:
            skips = found_inf if isinstance(found_inf, Tensor) and not skipped else skipped
            self._report(self._detector.check(gradients, self._first_step + count, skips))
        if skipped:  # these count as updated, if another optimizer completes the step
            (self._skipped if is_new_step else self._stepped).update(updated)
            return
        if is_new_step:
            self._log_gradient_norm()
            self._count, self._stepped = count, set()
            if self._skipped.isdisjoint(updated):
                self._stepped.update(self._skipped)
            self._skipped.clear()
        self._stepped.update(updated)
        if is_due:
            self._sampled_in.update(dict.fromkeys(updated, period))
            self._sample(optimizer, gradients, is_new_step and count % self._settings.log_freq == 0)

    def _updated_by(self, optimizer: Optimizer) -> dict[str, Tensor]:
        """Return the tensors that the optimizer updates for this model, under the model's names."""
        size = sum(len(group["params"]) for group in optimizer.param_groups)
        if optimizer not in self._matches or self._matches[optimizer][0] != size:
            self._matches[optimizer] = size, self._match(optimizer)
        return self._matches[optimizer][1]

    def _match(self, optimizer: Optimizer) -> dict[str, Tensor]:
        """Pair an optimizer's tensors with the model's parameters, by identity or else by order."""
        given = self._settings.optimizers
        if given and not any(o.param_groups is optimizer.param_groups for o in given):
            return {}
        held = {id(p): p for group in optimizer.param_groups for p in group["params"]}
        named = models.named_parameters(self.model)
        own = {name: p for name, p in named.items() if id(p) in held}
        if own or not given:
            return own
        trained = {name: p for name, p in named.items() if p.requires_grad}
        if [p.shape for p in trained.values()] == [p.shape for p in held.values()]:
            return dict(zip(trained, held.values(), strict=True))  # master weights
        return named

    def _sample(
        self, optimizer: Optimizer, gradients: Mapping[str, Tensor], is_first_optimizer: bool
    ) -> None:
        """Log this optimizer's gradients, and with the step's first optimizer all parameters."""
        if is_first_optimizer:
            named = models.named_parameters(self.model)
            self._parameters = named if self._can_measure(named) else {}
            self._log_norm("parameters", self._measure("parameters", self._parameters, 1.0))
        if not self._parameters:
            return
        scale = getattr(optimizer, "grad_scale", None)  # a fused optimizer unscales by itself
        squares = self._measure("gradients", gradients, 1.0 if scale is None else float(scale))
        if self._count % self._settings.log_freq == 0:
            self._squared_norms.update(squares)
            if all(
                n in self._squared_norms or not p.requires_grad for n, p in self._parameters.items()
            ):
                self._log_gradient_norm()

    def _can_measure(self, parameters: Mapping[str, Tensor]) -> bool:
        if models.has_flat_shards(self.model):
            advice = "FullyShardedDataParallel is not supported: use fully_shard"
        elif not self._settings.collective and any(map(models.is_sharded, parameters.values())):
            advice = "Call watch(..., collective=True) on every rank"
        else:
            return True
        message = f"{self._label} has sharded parameters, so it is not logged. {advice}."
        self._reporter.warn(f"sharded {self.prefix}", message)
        return False

    def _measure(self, kind: str, tensors: Mapping[str, Tensor], scale: float) -> dict[str, float]:
        """Log the tensors' histograms, and return each tensor's squared norm."""
        names = list(filter(self._is_included, tensors)) if kind in self._settings.kinds else []
        with torch.no_grad():
            values = {name: measure.Values.of(tensor, scale) for name, tensor in tensors.items()}
            squares, binned = measure.norms_and_histograms(values, set(names), _BINS)
        self._log([(f"{kind}/{self.prefix}{n}", Encoded("histogram", binned[n])) for n in names])
        return squares

    def _is_included(self, name: str) -> bool:
        return any(fnmatch.fnmatchcase(name, glob) for glob in self._settings.include)

    def _log_gradient_norm(self) -> None:
        squares, self._squared_norms = self._squared_norms, {}
        self._log_norm("gradients", squares)

    def _log_norm(self, kind: str, squares: Mapping[str, float]) -> None:
        if squares:
            self._log([(norm_tag(self.prefix, kind), math.sqrt(sum(squares.values())))])

    def _log(self, values: list[tuple[str, Payload]]) -> None:
        if values:
            self._submit(Call(values, AXIS, self._step, time.time()))

    def _report(self, found: BadGradient | None) -> None:
        """Raise an alert for the first bad gradient that reaches the weights, and stop looking."""
        if found is None:
            return
        title = f"the gradient of {self.prefix}{found.name} is not finite at step {found.step}"
        if found.was_skipped:
            hint = "GradScaler skipped the step, as it does until its scale fits."
            self._reporter.warn(f"not finite {self.prefix}", f"{title}. {hint}")
            return
        self._detector = None
        text = f"The optimizer applied it to {self._label}."
        alert = alert_payload(title, text, "warning", "gradient")
        self._submit(Call([(ALERTS_TAG, alert)], None, None, time.time()))
        announce(alert)

    def end(self, is_replaced: bool) -> None:
        """Log what is pending, remove the hook, and warn if the model was never called or stepped.

        With `is_replaced`, the model is about to be watched again, so those two warnings are left
        out.
        """
        try:
            self.log_graph_if_caught()
        finally:
            if self._catcher is not None:
                self._catcher[1].remove()
        if self._catcher is not None and not is_replaced:
            message = f"{self._label} was never called, so its graph is not logged."
            self._reporter.warn(f"no graph {self.prefix}", message)
        self._log_gradient_norm()
        self._report(self._detector.collect(wait=True) if self._detector else None)
        if self._count < 0 and self._settings.kinds and not is_replaced:
            self._reporter.warn(
                f"no step {self.prefix}",
                f"no optimizer took a step on {self._label} while it was watched, so nothing was "
                "logged. If its optimizer holds copies of the parameters, pass optimizer=.",
            )
