"""Forking: a new run that begins with another run's history, as `sglog fork` makes it.

Start at `fork`. `lineage` picks the records that the new run inherits, and `files` copies the
checkpoints and other files that go with them. The parent is only ever read.
"""

from sglog.forking.fork import Fork, fork_run

__all__ = ["Fork", "fork_run"]
