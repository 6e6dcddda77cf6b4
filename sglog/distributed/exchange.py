"""Running a piece of work on every rank, so that it succeeds on all of them or raises on all."""

from __future__ import annotations

import abc
import concurrent.futures
import dataclasses
import pickle
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

from sglog._util import LoggerError, MissingFileError, describe_error
from sglog.distributed.ranks import has_process_group

T = TypeVar("T")
R = TypeVar("R")

_KEPT_ERRORS = (MissingFileError, OSError, TypeError, ValueError, LoggerError)
_KEEP_ALIVE_SECONDS = 5.0


@dataclasses.dataclass(frozen=True)
class Failure:
    """An exception on its way to the other ranks. Not every exception can be pickled."""

    kind: type[Exception]
    message: str
    errno: int | None = None

    @classmethod
    def of(cls, error: Exception, prefix: str) -> Failure:
        """Describe `error`. One that callers are not told to expect becomes a LoggerError."""
        kind = next((kind for kind in _KEPT_ERRORS if isinstance(error, kind)), None)
        if isinstance(error, OSError) and error.errno is not None:
            message = str(error).removeprefix(f"[Errno {error.errno}] ")
            return cls(OSError, prefix + message, error.errno)
        return cls(kind or LoggerError, prefix + (str(error) if kind else describe_error(error)))

    def to_error(self) -> Exception:
        """Return the exception to raise."""
        return OSError(self.errno, self.message) if self.errno else self.kind(self.message)


Message = bytes | Failure
"""A pickled result, or the reason why there is none."""


class Exchange(abc.ABC):
    """A way for all ranks to report to the main rank, and to get its answer."""

    def __init__(self, rank: int, size: int, main_rank: int) -> None:
        self.rank, self.size, self.main_rank = rank, size, main_rank
        self.is_main = rank == main_rank

    def run(self, on_each: Callable[[], T], on_main: Callable[[list[T]], R]) -> R:
        """Call `on_each` on every rank, then `on_main` with their results on the main rank.

        Every rank returns what `on_main` returned. If either function raises anywhere, every rank
        raises the same error, so that no rank goes on alone.
        """
        return self.scatter(on_each, lambda results: [on_main(results)] * self.size)

    def scatter(self, on_each: Callable[[], T], on_main: Callable[[list[T]], Sequence[R]]) -> R:
        """As `run`, but `on_main` returns an answer for each rank."""
        cause = None
        try:
            report: Message = pickle.dumps(on_each())
        except Exception as error:
            cause, report = error, self._failure(error)
        reports = self._gather(report)
        failure = next((item for item in reports if isinstance(item, Failure)), None)
        answers: list[Message] = [failure] * self.size if failure else []
        if self.is_main and not answers:
            try:
                results = [pickle.loads(item) for item in reports if isinstance(item, bytes)]
                answers = [pickle.dumps(answer) for answer in on_main(results)]
            except Exception as error:
                cause, answers = error, [Failure.of(error, "")] * self.size
        if isinstance(answer := self._scatter(answers), Failure):
            raise answer.to_error() from cause
        result: R = pickle.loads(answer)
        return result

    def _failure(self, error: Exception) -> Failure:
        return Failure.of(error, f"rank {self.rank}: " if self.size > 1 else "")

    @abc.abstractmethod
    def _gather(self, report: Message) -> list[Message]:
        """Return every rank's report on the main rank, and an empty list on the others."""

    @abc.abstractmethod
    def _scatter(self, answers: list[Message]) -> Message:
        """Return this rank's part of the main rank's `answers`."""


class GroupExchange(Exchange):
    """Talks over the default process group, or to itself in a process that has none.

    Use it only on the training thread: collectives from two threads can deadlock a group.
    """

    @classmethod
    def connect(cls, is_main: bool) -> GroupExchange:
        """Agree on the main rank. This is a collective.

        Raises:
            LoggerError: There is not exactly one rank on which `is_main` is true.
        """
        if not has_process_group():
            if not is_main:
                raise LoggerError(
                    "collective=True needs a process group on a rank that is not the main one. "
                    "Call torch.distributed.init_process_group first."
                )
            return cls(0, 1, 0)
        import torch.distributed as dist

        claims = [False] * dist.get_world_size()
        dist.all_gather_object(claims, is_main)
        if claims.count(True) != 1:
            raise LoggerError(
                f"collective=True needs one main rank, but {claims.count(True)} of the "
                f"{len(claims)} ranks take themselves for it. Check main_rank and SGLOG_RANK."
            )
        return cls(dist.get_rank(), len(claims), claims.index(True))

    def wait_for_main(self, function: Callable[[], R]) -> R:
        """Call `function` on the main rank, and return its result on every rank.

        It may take longer than the group's timeout, because the ranks keep meeting meanwhile.
        """
        if self.size == 1:
            return function()
        future: concurrent.futures.Future[R] = concurrent.futures.Future()

        def call() -> None:
            try:
                future.set_result(function())
            except BaseException as error:
                future.set_exception(error)

        def poll(_: object) -> list[R]:
            done, _ = concurrent.futures.wait([future], _KEEP_ALIVE_SECONDS)
            return [item.result() for item in done]

        if self.is_main:
            threading.Thread(target=call, name="sglog-main-rank", daemon=True).start()
        while not (results := self.run(lambda: None, poll)):
            continue
        return results[0]

    def _gather(self, report: Message) -> list[Message]:
        reports = [report] * self.size if self.is_main else []
        if self.size > 1:
            import torch.distributed as dist

            dist.gather_object(report, reports or None, self.main_rank)
        return reports

    def _scatter(self, answers: list[Message]) -> Message:
        if self.size == 1:
            return answers[0]
        import torch.distributed as dist

        received: list[Message] = [b""]
        dist.scatter_object_list(received, answers or None, self.main_rank)
        return received[0]
