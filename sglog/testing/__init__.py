"""For tests: a logger that a trainer's tests can read back, and a contract for backends."""

from sglog.testing.contract import BackendContract
from sglog.testing.memory import MemoryLogger

__all__ = ["BackendContract", "MemoryLogger"]
