"""What "summary" records hold, and the run's summary that they add up to."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from typing import Any

from sglog.format.records import Record

SUMMARY_TAG = "sglog/summary"
"""The tag of every summary record. It is also their series' name where they are shown as text."""
_NOT_FINITE = ("NaN", "Infinity", "-Infinity")


def updated_summary(summary: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return a summary after one more record's value, in which None removes a key."""
    return {key: value for key, value in {**summary, **changes}.items() if value is not None}


def with_nested_removals(summary: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the changes, with a None for each key of `summary` under one that they remove."""
    removed = tuple(f"{key}/" for key, value in changes.items() if value is None)
    return {**{key: None for key in summary if key.startswith(removed)}, **changes}


def summary_values(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return a summary, or a record's changes to it, with NaN and the infinities as floats."""
    return {key: float(value) if value in _NOT_FINITE else value for key, value in stored.items()}


def summary_numbers(record: Record) -> dict[str, float]:
    """Return a record's numbers, for a service that keeps them among its curves.

    Each is under its key, unless a series has that name. Then it is under "<key> (summary)".
    A curve cannot be taken back, so a key that no longer has a number gets NaN.
    """
    names = record.meta.get("names", {})
    cleared = dict.fromkeys(record.meta.get("cleared", ()), math.nan)
    values = (summary_values(record.value) | cleared).items()
    return {names.get(key, key): float(value) for key, value in values if is_number(value)}


def cleared_numbers(summary: Mapping[str, Any], changes: Mapping[str, Any]) -> list[str]:
    """Return the keys that have a number in `summary`, and none after the changes."""
    before, after = summary_values(summary), summary_values(changes)
    return [key for key in after if is_number(before.get(key)) and not is_number(after[key])]


def is_number(value: object) -> bool:
    """Whether a summary's value is an int or a float. A bool is neither."""
    return type(value) in (int, float)


def summary_text(record: Record) -> str:
    """Return a record's changes as text, with a line for each key."""
    values = summary_values(record.value).items()
    return "\n".join(f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in values)
