"""`Integration`: what a trainer's adapter needs from a logger beyond its logging methods.

No other module of this package uses the logger's private members.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Literal

from sglog import _compat
from sglog._util import ErrorReporter, describe_value, unknown_name_message
from sglog.distributed import RankGate, RankGated
from sglog.loggers import BaseLogger, to_logger
from sglog.values import DEFAULT_AXIS, Encoded

_FAILURES = ("failed", "interrupted")
_VERSION_KEY, _PICKLE_VERSION = "_sglog_pickle_version", 2  # the first release wrote no version


class Integration(RankGated):
    """The base class of an adapter between a trainer and a logger.

    List it before the trainer's own base class, as in `class Mine(Integration, Callback)`. A
    method that is decorated with `sglog.multi_process_safe` then runs only on the logger's main
    rank. The methods of this class are safe to call on every rank. An adapter can be pickled if
    the attributes that it adds can.

    Args:
        logger: The logger to write to. It becomes the attribute `logger`.
        **kwargs: Passed on to the next base class.

    Raises:
        TypeError: If `logger` is not an sglog logger.
    """

    def __init__(self, logger: BaseLogger, **kwargs: Any) -> None:
        self.logger = to_logger(logger)
        super().__init__(**kwargs)

    def is_main_rank(self) -> bool:
        """Return whether this process is the logger's main rank, the only one that writes."""
        return self._gate.is_main()

    def warn_once(self, subject: str, message: str) -> None:
        """Warn through Python's logger `sglog`, unless this adapter has warned of `subject`.

        Args:
            subject: What tells one problem from another, such as a metric's tag. It is not shown.
            message: The text of the warning.
        """
        self._error_reporter.warn(subject, message)

    def last_steps(self, axis: str = DEFAULT_AXIS) -> dict[str, int]:
        """Return how far each curve has come, counting earlier launches of a resumed run.

        It waits until all that was logged is written, so do not call it for every batch.

        Args:
            axis: The name of a step axis, such as "epoch". Plain integers are on "global_step".

        Returns:
            The last step of each tag on that axis. Empty off the main rank.
        """
        return self.logger._session().index().last_steps(axis) if self.is_main_rank() else {}

    def report_end(self, failure: Literal["failed", "interrupted"] | None = None) -> None:
        """Say how training ended, for a trainer whose exception may never reach `close()`.

        The last report becomes the run's status when the logger closes, unless the process is
        interrupted. Only a report from the process that has the run open counts.

        Args:
            failure: "failed" or "interrupted". None withdraws an earlier report, and leaves the
                status to the way in which the `with` block or the process ends.

        Raises:
            ValueError: If `failure` is anything else.
        """
        if failure is not None and failure not in _FAILURES:
            message = unknown_name_message("failure", failure, [*_FAILURES, "None"])
            raise ValueError(f"report_end: {message}")
        if self.is_main_rank():
            self.logger._session().report(failure)

    def before_close(self, hook: Callable[[], None]) -> None:
        """Call `hook` once when the logger closes, while it can still log.

        The hook that was added last runs first. Only the process that has the run open runs any.

        Args:
            hook: A function without arguments.

        Raises:
            TypeError: If `hook` cannot be called.
        """
        if not callable(hook):
            raise TypeError(f"before_close: expected a function, got {describe_value(hook)}")
        if self.is_main_rank():
            self.logger._session().before_close(hook)

    # These two are made at first use, so that a pickle can leave them out.

    @functools.cached_property
    def _gate(self) -> RankGate:  # type: ignore[override]
        return self.logger._gate

    @functools.cached_property
    def _error_reporter(self) -> ErrorReporter:
        return ErrorReporter()

    def __getstate__(self) -> dict[str, Any]:
        state = {**vars(self), _VERSION_KEY: _PICKLE_VERSION}
        return {name: state[name] for name in state if name not in ("_gate", "_error_reporter")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state if _VERSION_KEY in state else _compat.upgrade_adapter(state))
        vars(self).pop(_VERSION_KEY, None)


def append_record(logger: BaseLogger, name: str, record: Encoded) -> None:
    """Record that the file or folder `name` of the run folder was added or removed.

    This is for `CheckpointFollower`, on the main rank. It is not public.
    """
    logger._session().add(name, record)
