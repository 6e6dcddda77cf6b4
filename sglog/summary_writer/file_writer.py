"""A `SummaryWriter`'s way to its logger, with the methods of torch's `FileWriter`."""

from __future__ import annotations

import contextlib
import functools
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sglog._util import ErrorReporter, is_safe_path, with_subject
from sglog.distributed import RankGate, RankGated, multi_process_safe, ranks
from sglog.loggers import BaseLogger, Edit, amending
from sglog.summary_writer.location import LoggerFactory
from sglog.summary_writer.shared_run import SharedRun
from sglog.values import (
    Call,
    Encoded,
    GlobalStep,
    is_time_unit,
    to_float,
    to_scalar,
    to_step,
    to_tag,
)


class FileWriter(RankGated):
    """What `SummaryWriter.file_writer` is. Scripts use it to log events that they have built."""

    def __init__(self, source: LoggerFactory | BaseLogger) -> None:
        """A logger that is passed in stays its owner's to close."""
        self._factory = source if isinstance(source, LoggerFactory) else None
        self._logger = source.create() if isinstance(source, LoggerFactory) else source
        self._is_borrowed, self._has_joined = self._factory is None, False
        self._run: SharedRun | None = None
        self._purge_step: GlobalStep = None
        self._reporter = ErrorReporter()
        log_dir = self._factory.log_dir if self._factory else None
        self._log_dir = os.fspath(log_dir or self._logger.local_dir())
        self.folder = Path(self._logger.local_dir())
        """The run folder. It is not `get_logdir()` if that is a URL."""

    @property
    def _gate(self) -> RankGate:  # type: ignore[override]
        return self._logger._gate

    def start(self, purge_step: int | None) -> None:
        """Open the run now, except on a rank that may never log, as in most DDP scripts."""
        try:
            to_step(step := whole_step(purge_step))
        except (TypeError, ValueError) as error:
            raise with_subject("purge_step", error) from None
        self._purge_step = step
        is_optional = self._gate.main_rank == ranks.EVERY_RANK and ranks.global_rank() != 0
        if self._on_main_rank() and not is_optional:
            try:
                self.logger()
                self._purge()  # for a logger that was passed in
            except Exception:
                self.close()
                raise
        else:
            self.folder.mkdir(parents=True, exist_ok=True)

    def logger(self) -> BaseLogger:
        """Return the logger to call. After `close`, this opens the run again."""
        if self._run is None or self._run.is_closed:
            if self._is_borrowed or not self._on_main_rank():
                return self._logger
            if self._factory and self._has_joined:
                self._logger = self._factory.create()
            settings = self._factory.settings if self._factory else None
            self._run = SharedRun.join(self, self._logger, settings)
            self._has_joined = True
            self._purge()
        return self._run.logger()

    def _purge(self) -> None:
        """Log the event by which torch tells TensorBoard of a restart, if it is still due."""
        step, self._purge_step = self._purge_step, None
        if step is not None:
            from tensorboard.compat.proto.event_pb2 import Event, SessionLog

            self.add_raw(Event(session_log=SessionLog(status=SessionLog.START)), step, None)

    def warn(self, subject: str, message: str) -> None:
        """Warn once for each subject."""
        self._reporter.warn(subject, message)

    def sub_run(self, name: str) -> str:
        """Return the path of a sub-run in its usual spelling. It must stay in the run folder."""
        if (path := _inner_path(name)) is None:
            raise ValueError(f"expected the name of a folder in {self._log_dir}, got {name!r}")
        return path

    @contextlib.contextmanager
    def call(
        self,
        method: str,
        tag: object,
        walltime: object = None,
        edit: Edit | None = None,
    ) -> Iterator[BaseLogger]:
        """Give the logger for one call of the writer's `method`, which errors then name.

        What is logged in the block gets `walltime`, and the value of `tag` goes through `edit`.
        """
        logger = self.logger()
        try:
            with amending(logger, tag, None if walltime is None else _to_time(walltime), edit):
                yield logger
        except (TypeError, ValueError) as error:
            if str(error).startswith(subject := _subject(method, tag)):
                raise
            raise with_subject(subject, error) from None

    def add_raw(self, event: Any, step: GlobalStep, walltime: object, run: str = ".") -> None:
        """Log an `Event` that only TensorBoard gets, perhaps in the sub-run `run`."""
        from sglog.values.encoders.tensorboard_events import event_payload

        values = event.summary.value
        tag = (values[0].tag if values else event.WhichOneof("what")) or "event"
        series = f"sglog/events/{run}/{tag}"  # so that it takes no name from a value's series
        with self.call("add_event", tag, walltime) as logger:
            to_step(step)  # so that an error names the tag, and not the series
            logger._add("add_event", series, step, event_payload, event, run)

    def add_built(
        self, builder: str, arguments: tuple[Any, ...], step: GlobalStep, walltime: object
    ) -> None:
        """Log the `Summary` that a function of `torch.utils.tensorboard.summary` builds."""
        from tensorboard.compat.proto.event_pb2 import Event
        from torch.utils.tensorboard import summary

        event = Event(summary=getattr(summary, builder)(*arguments))
        self.add_raw(event, whole_step(step), walltime)

    @multi_process_safe
    def add_event(self, event: Any, step: GlobalStep = None, walltime: float | None = None) -> None:
        """Log an `Event`. Its plain scalars reach every backend, and the rest only TensorBoard."""
        step = event.step if step is None else whole_step(step)
        rest = type(event)()
        rest.CopyFrom(event)
        if event.summary.value:
            del rest.summary.value[:]
        for value in event.summary.value:
            if value.HasField("simple_value"):
                self.add_scalar(value.tag, value.simple_value, step, walltime)
            else:
                rest.summary.value.append(value)
        if rest.summary.value or not event.summary.value:
            self.add_raw(rest, step, walltime)

    @multi_process_safe
    def add_scalar(
        self,
        tag: str,
        value: Any,
        step: GlobalStep,
        walltime: object,
        where: dict[str, str] | None = None,
        method: str = "add_scalar",
    ) -> None:
        """Log a scalar with a time, and perhaps `where` TensorBoard draws it, as for `shown`."""
        logger = self.logger()
        try:
            name, (axis, number) = to_tag(tag), to_step(step)
            seconds = time.time() if walltime is None else _to_time(walltime)
            scalar = to_float(value) if where else to_scalar(value)  # a record cannot await a GPU
        except (TypeError, ValueError) as error:
            raise with_subject(_subject(method, tag), error) from None
        if logger._overridden_methods:
            with self.call(method, tag, seconds, shown(**where) if where else None):
                logger.add_scalar(tag, to_float(value) if where else value, step)
        else:  # without `call`, which would cost more than all the rest
            payload = Encoded("scalar", scalar, meta={"tensorboard": where}) if where else scalar
            logger._submit_call(Call([(name, payload)], axis, number, seconds))

    def add_summary(
        self, summary: Any, global_step: GlobalStep = None, walltime: float | None = None
    ) -> None:
        """Log a `Summary`, as `add_event` does."""
        from tensorboard.compat.proto.event_pb2 import Event

        self.add_event(Event(summary=summary), global_step, walltime)

    def add_graph(self, graph_profile: tuple[Any, Any], walltime: float | None = None) -> None:
        """Log a `GraphDef` and its `RunMetadata` to TensorBoard."""
        from tensorboard.compat.proto.event_pb2 import Event

        graph, statistics = graph_profile
        self.add_onnx_graph(graph, walltime)
        tagged = {"tag": "step1", "run_metadata": statistics.SerializeToString()}
        self.add_event(Event(tagged_run_metadata=tagged), None, walltime)

    def add_onnx_graph(self, graph: Any, walltime: float | None = None) -> None:
        """Log a `GraphDef` to TensorBoard."""
        from tensorboard.compat.proto.event_pb2 import Event

        self.add_event(Event(graph_def=graph.SerializeToString()), None, walltime)

    def get_logdir(self) -> str:
        """Return the writer's `log_dir`, as text."""
        return self._log_dir

    def flush(self) -> None:
        """Write out what was logged, and start uploading it if `log_dir` is a URL."""
        if self._is_borrowed:
            self._logger.flush()
        elif self._run and "://" in self._log_dir:
            self._run.logger().upload()
        elif self._run:
            self._run.flush()

    def close(self) -> None:
        """End this writer's use of the run."""
        run, self._run = self._run, None
        if self._is_borrowed:
            self._logger.flush()
        elif run is not None:
            run.leave(self)

    def reopen(self) -> None:
        """Open the run again after `close`, as the next logging call would."""
        self.logger()

    def __getstate__(self) -> dict[str, Any]:
        # The factory's options can hold secrets. The logger knows how to leave those out.
        return {**vars(self), "_factory": None, "_run": None, "_reporter": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _reporter=ErrorReporter())


def shown(**where: object) -> Edit:
    """Return an edit that sets a value's "run" or "tag" in TensorBoard, or makes it "hidden".

    That goes in the record's `meta["tensorboard"]`.
    """

    def edit(value: Encoded) -> Encoded:
        value.meta = {**value.meta, "tensorboard": where}
        return value

    return edit


def whole_step(step: Any) -> GlobalStep:
    """Read a step as torch does, which drops a fraction. None and time units stay as they are."""
    if step is None or is_time_unit(step):
        return step  # type: ignore[no-any-return]
    try:
        return int(step)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        return step  # type: ignore[no-any-return]  # the logger says what is wrong with it


def _subject(method: str, tag: object) -> str:
    return f"{method}({tag[:80]!r})" if isinstance(tag, str) else method


@functools.lru_cache(maxsize=1024)
def _inner_path(name: str) -> str | None:
    """Return a relative path in its usual spelling, or None if it leads out of its folder."""
    path = Path(os.path.normpath(name)).as_posix()
    return path if path == "." or is_safe_path(path) else None


def _to_time(walltime: object) -> float:
    if not abs(seconds := to_float(walltime)) < 2**62:
        raise ValueError(f"expected walltime in seconds since 1970, got {walltime!r}")
    return seconds
