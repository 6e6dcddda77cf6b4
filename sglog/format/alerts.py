"""What an "alert" record holds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from sglog.format.records import Record

ALERTS_TAG = "sglog/alerts"
"""The tag of every alert. It is also their series' name where they are shown as text."""


@dataclass(frozen=True)
class Alert:
    """Something that the run's owner should know, from `alert()` or from a built-in check."""

    title: str
    text: str
    """The details, which can be empty or have many lines."""
    level: Literal["info", "warning", "error"]
    time: float
    """When it was raised, in seconds since 1970."""

    @classmethod
    def of(cls, record: Record) -> Alert:
        """Return the alert that an "alert" record holds."""
        return cls(record.value["title"], record.value["text"], record.value["level"], record.time)

    def __str__(self) -> str:
        return f"{self.level.upper()}: {self.title}\n{self.text}".rstrip()
