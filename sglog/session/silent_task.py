"""Warning a process that logs nothing only because a launcher such as srun gave it a number.

Only the main rank writes, and the others are silent. But srun and mpirun number unrelated tasks
just as they do the ranks of one job. The difference shows later: a rank joins a process group, or
shares its run folder with a main rank that writes it.
"""

from __future__ import annotations

import atexit
import os
import time
from pathlib import Path

from sglog._util import log
from sglog.distributed import ranks
from sglog.format import is_locked, is_written_since
from sglog.session.exits import call_at_exit

# How long a task may log without a process group before it is checked. Checking only at exit would
# miss a task that a time limit kills.
_GRACE_SECONDS = 300.0


class SilentTask:
    """Warns once if this process's values are lost because it was mistaken for a silent rank.

    It checks when the logger closes or the process exits, or after a grace period of logging.
    """

    def __init__(self, folder: Path, main_rank: int, variable: str) -> None:
        self._folder, self._main_rank = folder, main_rank
        self._cause = f"{variable}={os.environ[variable]}"
        self._pid, self._created_ns = os.getpid(), time.time_ns()
        self._first_call: float | None = None
        self._is_decided = self._is_main_in_own_group = False

    @classmethod
    def of(cls, gate: ranks.RankGate, folder: Path) -> SilentTask | None:
        """Start observing this process, if only a launcher's task number makes it silent.

        Returns None on the main rank, and if the rank has a source that leaves no doubt.
        """
        if gate.is_open or (variable := ranks.task_variable()) is None:
            return None
        task = cls(folder, gate.main_rank, variable)
        gate.observe(task._on_call)
        call_at_exit(task.end)
        return task

    def _on_call(self) -> bool:
        """Check the task at a logging call. Returns whether later calls need checking too."""
        now = time.monotonic()
        if self._first_call is None:
            self._first_call = now
        if self._is_rank_of_a_job() or now - self._first_call >= _GRACE_SECONDS:
            self.end()
        return not self._is_decided

    def _is_rank_of_a_job(self) -> bool:
        # If a silent task is the main rank of a group, then it started that group by itself.
        if ranks.has_process_group():
            self._is_main_in_own_group = ranks.global_rank() == self._main_rank
        return ranks.has_had_process_group() and not self._is_main_in_own_group

    def end(self) -> None:
        """Warn unless the task turned out to be a rank of a job. Only the first call counts."""
        if self._is_decided or self._pid != os.getpid():
            return
        self._is_decided = True
        atexit.unregister(self.end)
        if not (self._is_rank_of_a_job() or self._has_writer()):
            log.warning(
                "sglog: nothing is saved in %s: %s made this process a silent rank, but no main "
                "rank writes there. If the tasks are independent, set SGLOG_RANK=%d for each.",
                self._folder,
                self._cause,
                self._main_rank,
            )

    def _has_writer(self) -> bool:
        try:
            return bool(is_locked(self._folder)) or is_written_since(self._folder, self._created_ns)
        except OSError:  # a folder that this node cannot read
            return False
