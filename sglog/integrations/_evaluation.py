"""Logging an evaluation that runs outside of training."""

from __future__ import annotations

from typing import Any

from sglog.loggers.base import BaseLogger
from sglog.values.steps import DEFAULT_AXIS, Step

AXIS = "evaluation"


class Evaluation:
    """A trainer that has not trained reports step 0, which would read as a restart of the curves.

    So a value whose curve has reached its step goes on an axis that counts such values.
    """

    def __init__(self, logger: BaseLogger) -> None:
        self._logger = logger
        index = logger._session().index()
        self._reached, self._counts = index.last_steps(DEFAULT_AXIS), index.last_steps(AXIS)

    def log(self, tag: str, value: Any, step: int) -> None:
        if tag in self._reached and step <= self._reached[tag]:
            self._counts[tag] = self._counts.get(tag, -1) + 1
            self._logger.log({tag: value}, Step(AXIS, self._counts[tag]))
        else:
            self._logger.log({tag: value}, step)
