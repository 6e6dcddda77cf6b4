"""A run's config, progress and best points, in the form that several commands print."""

from __future__ import annotations

import collections
import contextlib
import json
from collections.abc import Mapping
from typing import Any

from sglog.cli import output
from sglog.reading.results import Scalars
from sglog.reading.run import best_index
from sglog.values import DEFAULT_AXIS, SYSTEM_AXIS

SETTING_LENGTH = 24
"""How much of a config value fits in a column or a legend."""


def setting_text(value: Any) -> str:
    """Return a config value as JSON, or as it is if it is a text that is not empty."""
    return value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)


def brief_text(value: Any) -> str:
    """Return a value as `setting_text` does, but a float with the digits of a metric."""
    return output.number(value) if isinstance(value, float) else setting_text(value)


def differing(configs: list[dict[str, Any]], *, briefly: bool = False) -> list[str]:
    """Return the keys whose values differ, and then those that only some configs have.

    Long texts go last, since they tend to be paths and names that differ in every run. With
    `briefly` they are left out, if the other keys tell the configs apart.
    """
    configs = [config for config in configs if config]  # having none is no difference
    values = collections.defaultdict(list)
    for config in configs:
        for key, value in config.items():
            values[key].append(_comparable(value))
    varied = [key for key, texts in values.items() if len(set(texts)) > 1]
    partial = [key for key, texts in values.items() if len(texts) < len(configs)]
    keys = dict.fromkeys(varied + partial)
    long = [key for key in keys if max(map(len, values[key])) > SETTING_LENGTH + 2]
    short = [key for key in keys if key not in long]
    if briefly:
        settings = {tuple(_comparable(config.get(key)) for key in short) for config in configs}
        if len(settings) == len(configs):
            return short
    return short + long


def _comparable(value: Any) -> str:
    if isinstance(value, str):  # hparams hold a list, None or a huge integer as its JSON text
        with contextlib.suppress(RecursionError, ValueError):
            value = json.loads(value)
    is_whole = isinstance(value, float) and value.is_integer()  # 1.0 is 1, but true is not
    return json.dumps(int(value) if is_whole else value, sort_keys=True)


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
