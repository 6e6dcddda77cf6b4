"""A run, as `read_run` returns it."""

from __future__ import annotations

import functools
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from sglog._util import MissingFileError, did_you_mean, log
from sglog.format import (
    KINDS,
    Alert,
    HeartbeatWatch,
    Manifest,
    data_file,
    layout,
    parse_data,
    parse_line,
    segments,
)
from sglog.reading import (
    checkpoints,
    event_folders,
    event_reader,
    identity,
    journal_reader,
    outcome,
    pictures,
    timing,
)
from sglog.reading.caching import cached_property
from sglog.reading.history import History, Series
from sglog.reading.lazy_data import LazyData
from sglog.reading.results import Best, Checkpoint, Media, Scalars
from sglog.reading.source import Source

if TYPE_CHECKING:
    import pandas as pd  # type: ignore[import-untyped,unused-ignore]


class Run:
    """A logged run as it was when `read_run` opened it. Its logs are parsed when first needed.

    A tag that was logged on two axes, or as two kinds, has a name for each, as in TensorBoard:
    `loss` and `loss (epoch)`. The methods take such a name, or a tag and an `axis`.

    After a restart from an earlier step, the points that the restart superseded are left out.
    """

    _nested: frozenset[str] = frozenset()  # for the pickles of releases without it

    def __init__(
        self,
        source: Source,
        name: str | None = None,
        nested: frozenset[str] = frozenset(),
        *,
        heartbeat: HeartbeatWatch | None = None,
    ) -> None:
        self._source, self._nested = source, nested
        # Before the files are listed, so that a run that reads as finished is also whole.
        self._manifest, status = identity.manifest_and_status(source, heartbeat)
        self.status: identity.RunStatus = status
        """How the run stands: "running", "finished", "failed" or "interrupted" (also if killed).

        It is "unknown" for a TensorBoard folder, and for an unclosed run with no lock or heartbeat.
        """
        self._has_records = bool(segments(source))
        if not (self._manifest or self._has_records or event_folders.is_tensorboard_run(source)):
            raise MissingFileError(
                f"{source.url} is not a run: it has no {layout.MANIFEST} of sglog's, records or "
                "event files. `sglog ls` lists the runs in a folder."
            )
        if self._has_records and not self._manifest:
            log.warning("sglog: %s is missing or damaged", source.url_of(layout.MANIFEST))
        self.name: str = name or source.parts[-1]
        """The name of its folder, or its path from the root that `read_runs` was given."""
        self.location: str = source.url
        """Where it is read from: an absolute path, or a URL."""

    def __repr__(self) -> str:
        return f"<Run {self.location!r}, {self.status}>"

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the manifest as plain JSON, as every release does."""
        return vars(self) | {"_manifest": self._manifest and self._manifest.to_json()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._manifest = state["_manifest"] and Manifest.from_json(state["_manifest"])

    @property
    def config(self) -> dict[str, dict[str, Any]]:
        """The current configs, by the tag given to `add_config`, as in config.json."""
        return self._end.configs

    @property
    def summary(self) -> dict[str, Any]:
        """The run's final figures by key: those of `add_summary`, and those of `best_metric`."""
        return self._summary

    @property
    def alerts(self) -> list[Alert]:
        """The alerts of all launches, the oldest first. Each has a title, text, level and time."""
        return self._outcome.alerts

    @property
    def tags(self) -> dict[str, str]:
        """The kind of each name, sorted by name: `{"loss": "scalar", "samples": "image"}`."""
        return {name: series.kind for name, series in sorted(self._history.series.items())}

    @property
    def last_values(self) -> dict[str, float]:
        """The last value of each scalar, by name."""
        curves = (item for item in sorted(self._end.series.items()) if item[1].kind == "scalar")
        return {name: float(series.points["value"][-1]) for name, series in curves}

    @property
    def last_steps(self) -> dict[str, int]:
        """How far the run has come on each axis: `{"epoch": 9, "global_step": 940}`."""
        ends = [(item.axis, int(item.points["step"][-1])) for item in self._end.series.values()]
        return dict(sorted(ends))  # the highest step of an axis comes last, and stays

    @property
    def checkpoints(self) -> dict[str, Checkpoint]:
        """The checkpoints that are at this location, by name, the oldest first."""
        earlier_ns = self._manifest.earlier_run_ns if self._manifest else 0
        return checkpoints.find(self._source, self._history.saves, earlier_ns)

    def scalars(self, tag: str, *, axis: str | None = None) -> Scalars:
        """Return every point of a curve. Nothing is sampled.

        Args:
            tag: A scalar's tag, or its name in `tags`.
            axis: The axis, such as "epoch", for a tag that was logged on several.

        Returns:
            The curve's steps, values and times, as arrays of shape (N,).

        Raises:
            ValueError: The run has no such scalar, or none on that axis.
        """
        return _curve(self._series(tag, axis, "scalar"))

    def best(self, tag: str, mode: Literal["min", "max"], *, axis: str | None = None) -> Best:
        """Return the first point of a curve with the lowest or the highest value.

        Args:
            tag: A scalar's tag, or its name in `tags`.
            mode: "min" for the lowest value, "max" for the highest. NaN is never the best.
            axis: The axis, such as "epoch", for a tag that was logged on several.

        Returns:
            The point, with the values of all scalars at its step.

        Raises:
            ValueError: There is no such scalar or mode, or all of the values are NaN.
        """
        if mode not in ("min", "max"):
            raise ValueError(f"expected mode to be 'min' or 'max', got {mode!r}")
        curve = self.scalars(tag, axis=axis)
        if (at := best_index(curve.values, mode)) is None:
            raise ValueError(f"{tag!r} has no best value: all of its values are NaN")
        step, metrics = int(curve.steps[at]), {}
        for series in self._curves():
            if series.axis == curve.axis:
                for value in series.points["value"][(series.points["step"] == step) & series.kept]:
                    metrics[series.name] = float(value)
        return Best(curve.tag, curve.axis, step, float(curve.values[at]), metrics)

    def steps(self, tag: str, *, axis: str | None = None) -> list[int]:
        """Return the steps, rising, at which a tag has media, or else at which it has a scalar.

        Args:
            tag: A tag of any kind, or its name in `tags`.
            axis: The axis, such as "epoch", for a tag that was logged on several.

        Raises:
            ValueError: The run has no such tag, or not on that axis.
        """
        series = self._series(tag, axis, "media", "scalar")
        steps: list[int] = series.points["step"][series.kept].tolist()
        return steps

    def media(self, tag: str, step: int | None = None, *, axis: str | None = None) -> Media:
        """Return a value that is not a number, such as an image, a table, a text or a histogram.

        Args:
            tag: Its tag, or its name in `tags`.
            step: One of `steps(tag)`. By default the last.
            axis: The axis, such as "epoch", for a tag that was logged on several.

        Returns:
            The value and its details. Its file, if it has one, is not read until `Media.read`.

        Raises:
            ValueError: The run has no media with that tag, axis or step.
        """
        series = self._series(tag, axis, "media")
        line = series.lines[-1] if step is None else series.lines_by_step.get(step)
        if line is None:
            raise ValueError(
                f"{tag!r} has nothing at step {step!r}; steps({series.name!r}) lists its steps"
            )
        record = parse_line(line)
        place = series.tag, series.kind, series.axis, record["step"], record["time"]
        file, meta = record.get("path"), record.get("meta", {})
        if series.kind == "video" and "mp4" in meta:
            file, meta = f"{file.removesuffix('.gif')}.mp4", {**meta, "gif": file}
        value = record.get("value")
        if name := data_file(series.kind, file, meta):
            value = LazyData(name, functools.partial(_read_data, self._source, name))
        elif series.kind in ("image", "table") and "files" in meta:
            load = functools.partial(pictures.load, self._source, series.kind, file, meta["files"])
            value = LazyData(file, load)
        return Media(*place, value, file, meta, self._source)

    def download(self, name: str, folder: str | os.PathLike[str]) -> Path:
        """Copy a checkpoint, or any other file or folder of the run, to a local folder.

        Args:
            name: Its path in the run, such as a key of `checkpoints` or a `Media.file`.
            folder: Where to put it. It is created if need be, and files in the way are replaced.

        Returns:
            The path `folder/name`.

        Raises:
            FileNotFoundError: The run has nothing of that name at this location.
            ValueError: The name, or a link, leads out of the run or out of `folder`.
            LoggerError: Remote storage cannot be read.
        """
        return self._source.download(name.rstrip("/"), Path(os.path.expanduser(folder)))

    def to_dataframe(self) -> pd.DataFrame:
        """Return all scalars as a pandas table, with a row for each point.

        Returns:
            The columns `tag` and `axis` (categorical), `step`, `time` and `value`.

        Raises:
            ImportError: pandas is not installed.
        """
        pd = import_pandas()
        curves = [_curve(series) for series in self._curves()]
        lengths = np.array([len(curve.steps) for curve in curves], np.intp)
        columns = {
            "tag": pd.Categorical([curve.tag for curve in curves]).repeat(lengths),
            "axis": pd.Categorical([curve.axis for curve in curves]).repeat(lengths),
            "step": np.concatenate([np.empty(0, np.int64), *(curve.steps for curve in curves)]),
            "time": np.concatenate([np.empty(0), *(curve.times for curve in curves)]),
            "value": np.concatenate([np.empty(0), *(curve.values for curve in curves)]),
        }
        return pd.DataFrame(columns, copy=False)

    @cached_property
    def _history(self) -> History:
        if self._has_records:
            return journal_reader.read(self._source)
        history = event_reader.read(self._source, not self._manifest, self._nested)
        if self._manifest and history.series:
            message = "sglog: %s has no records, so only its event files' scalars can be read"
            log.warning(message, self.location)
        return history

    @cached_property
    def _end(self) -> History:
        """As much of the history as says where the run stands."""
        if "_history" not in vars(self) and (end := journal_reader.read_end(self._source)):
            return end
        return self._history

    @cached_property
    def _outcome(self) -> outcome.Outcome:
        if self._source.folder is None:  # or else the records would be downloaded twice
            return self._history.outcome
        return outcome.read(self._source)

    @cached_property
    def _summary(self) -> dict[str, Any]:
        if self._outcome.best and identity.was_killed(self.status, self._manifest):
            return self._outcome.summary_after_kill(self._source, self._end.series)
        return self._outcome.summary

    def _curves(self) -> list[Series]:
        return [item for _, item in sorted(self._history.series.items()) if item.kind == "scalar"]

    def _series(self, tag: str, axis: str | None, *roles: str) -> Series:
        """Return the series of this name, or else the first of this tag. Earlier roles win."""
        everything = self._history.series
        named = everything.get(tag)
        if named and axis in (None, named.axis) and KINDS[named.kind].role in roles:
            return named
        tagged = [item for item in everything.values() if item is named or item.tag == tag]
        for role in roles:
            for series in tagged:
                if KINDS[series.kind].role == role and axis in (None, series.axis):
                    return series
        if tagged:
            held = " and ".join(f"as {item.kind} on the axis {item.axis!r}" for item in tagged)
            raise ValueError(f"{self.location} has {tag!r} only {held}")
        raise ValueError(f"{self.location} has no tag {tag!r}{did_you_mean(str(tag), everything)}")


def times_of(run: Run) -> tuple[float | None, float | None]:
    """Return when a run first started and when it last logged a value, each None if unknown."""
    if run._has_records and run._source.folder:
        last_logged = timing.last_in_records(run._source)
    else:
        last_logged = timing.last_in(run._history)
    if run._manifest and run._manifest.launches:
        return timing.from_manifest(run._manifest.launches[0].started), last_logged
    return timing.first_in(run._history), last_logged


def import_pandas() -> Any:
    """Return pandas, or raise an ImportError that says how to install it."""
    try:
        import pandas
    except ImportError as error:
        raise ImportError('to_dataframe needs pandas: pip install "sglog[pandas]"') from error
    return pandas


def _read_data(source: Source, name: str) -> dict[str, Any]:
    return parse_data(name, source.read(name))


def best_index(values: NDArray[np.float64], mode: str) -> int | None:
    """Return the index of the first "min" or "max" value, or None if all values are NaN.

    `np.nanargmin` would not do: it can pick a NaN over an infinity.
    """
    best = (np.fmin if mode == "min" else np.fmax).reduce(values)
    return None if np.isnan(best) else int(np.argmax(values == best))


def _curve(series: Series) -> Scalars:
    steps, values, times = (series.points[part][series.kept] for part in ("step", "value", "time"))
    return Scalars(series.tag, series.axis, steps, values, times)
