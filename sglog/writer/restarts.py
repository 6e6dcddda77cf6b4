"""Warning when a curve starts over, because TensorBoard then drops what it showed before.

A resume from a checkpoint also takes steps back, and there the dropping is wanted. The mistakes
are told from it by how far back they go: to where the curve began.
"""

from __future__ import annotations

import itertools
import reprlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from sglog._util import ErrorReporter
from sglog.format import Configs, Index, SeriesState, journal, leaves

_MOST_NAMED = 6  # tags or keys, in one warning
_RECORDS_SEARCHED = 5000  # for the first step of a curve of an earlier launch


class _StepBack(NamedTuple):
    """A series that went from the step `old` to the lower step `new`."""

    tag: str
    series_name: str
    old: int
    new: int


class RestartDetector:
    """Follows the steps of one launch, and warns once for each of two mistakes.

    One is a second pass under the same tag, as with several folds or with a batch index for a
    step. The other is a new experiment that was begun with `resumed=True` in an old one's folder.
    It costs nothing until a step goes back. Only the writer thread may call it.
    """

    def __init__(self, folder: Path, index: Index, reporter: ErrorReporter) -> None:
        self._folder, self._index, self._reporter = folder, index, reporter
        self._inherited_steps = index.last_steps_by_name()
        self._inherited_configs = dict(index.configs)
        self._pass_starts: dict[str, int] = {}  # by series, once it has gone back
        self._second_passes: dict[str, _StepBack] = {}  # by tag
        self._resume: _StepBack | None = None
        self._compared_configs: Configs | None = self._inherited_configs  # None once it is settled
        index.report_steps_back(self._on_step_back)

    def _on_step_back(self, tag: str, series: SeriesState, step: int) -> None:
        event = _StepBack(tag, series.name, series.step, step)
        inherited = self._inherited_steps.pop(series.name, None)
        first_step = series.first_step if inherited is None else inherited + 1
        if inherited == series.step:  # its first value in this launch
            self._resume = self._resume or event
        elif step <= self._pass_starts.get(series.name, first_step):
            self._second_passes.setdefault(tag, event)
        self._pass_starts[series.name] = step

    def warn(self) -> None:
        """Warn of what has happened since the last call, so that one warning names many tags."""
        if self._second_passes:
            events, self._second_passes = list(self._second_passes.values()), {}
            self._reporter.warn("second pass", _second_pass_message(events))
        if self._resume and self._compared_configs not in (None, self._index.configs):
            self._compared_configs = dict(self._index.configs)  # a config can come after the step
            if changes := _changes(self._inherited_configs, self._index.configs):
                self._compared_configs = None
                if self._resume.new <= self._first_step(self._resume.series_name):
                    self._reporter.warn("new experiment", _changed_message(self._resume, changes))

    def _first_step(self, series_name: str) -> int:
        """Return where a series began. One that came late in the run is taken to begin at 0."""
        early = itertools.islice(journal.read(self._folder), _RECORDS_SEARCHED)
        return next((record.step for record in early if record.name == series_name), 0)


def _changes(old: Configs, new: Configs) -> list[str]:
    """Describe each key that differs, in the configs that both have."""
    changes = []
    for tag in old:
        before, after = dict(leaves(old[tag])), dict(leaves(new[tag]))
        for path in {**before, **after}:
            values = [
                reprlib.repr(one[path]) if path in one else "unset" for one in (before, after)
            ]
            if before.get(path, ...) != after.get(path, ...):
                changes.append(f"{'.'.join(path)!r} from {values[0]} to {values[1]}")
    return changes


def _listed(items: Sequence[str]) -> str:
    rest = len(items) - _MOST_NAMED
    return ", ".join(items[:_MOST_NAMED]) + (f" and {rest} more" if rest > 0 else "")


def _second_pass_message(events: Sequence[_StepBack]) -> str:
    first, *others = events
    likewise = f" (as did {_listed([repr(event.tag) for event in others])})" if others else ""
    return (
        f"{first.tag!r} went back from step {first.old} to {first.new}{likewise}. TensorBoard "
        "shows only the last pass of a tag that starts over, though the records keep all. Count "
        "steps from the start of training, and give each fold its own tags or experiment_name."
    )


def _changed_message(resume: _StepBack, changes: Sequence[str]) -> str:
    return (
        f"this run was resumed with a changed config ({_listed(changes)}), and {resume.tag!r} "
        f"starts again at step {resume.new}. TensorBoard drops the earlier curves, though the "
        "records keep them. For a new experiment, pass another experiment_name or resumed=False."
    )
