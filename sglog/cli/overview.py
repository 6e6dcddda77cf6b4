"""A run's config, progress and best points, in the form that `ls` and `show` both print."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from sglog.format import leaves, merged
from sglog.reading.results import Scalars
from sglog.reading.run import Run, best_index
from sglog.values import DEFAULT_AXIS, SYSTEM_AXIS


def settings(run: Run) -> dict[str, Any]:
    """Return all of a run's configs as one flat dict, with the keys of TensorBoard's hparams."""
    return {"/".join(path): value for path, value in leaves(merged(run.config))}


def setting_text(value: Any) -> str:
    """Return a config value as JSON, or as it is if it is a text that is not empty."""
    return value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)


def progress(last_steps: Mapping[str, int]) -> str:
    """Return how far a run has come, such as "epoch 9, global_batch_step 940"."""
    steps = {axis: step for axis, step in last_steps.items() if axis != SYSTEM_AXIS}
    if len(steps) > 1 and steps.get(DEFAULT_AXIS) == 0:  # only a graph or a text, with no step
        del steps[DEFAULT_AXIS]
    if steps.keys() == {DEFAULT_AXIS}:
        return str(steps[DEFAULT_AXIS])
    return ", ".join(f"{axis} {step}" for axis, step in steps.items()) or "-"


def point(curve: Scalars, which: str) -> dict[str, Any] | None:
    """Return the step and value of a curve's "last", "min" or "max" point.

    A curve of only NaN has no "min" or "max", which gives None.
    """
    at = -1 if which == "last" else best_index(curve.values, which)
    return None if at is None else {"step": int(curve.steps[at]), "value": float(curve.values[at])}
