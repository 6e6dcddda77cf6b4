"""Adapters that connect a trainer to a logger, and the interface on which they are built.

Each trainer has a module of its own, such as `sglog.integrations.lightning`, which imports that
trainer. To connect another trainer, subclass `Integration`.
"""

from sglog.integrations._latest import latest_checkpoint
from sglog.integrations.base import Integration
from sglog.integrations.checkpoint_follower import CheckpointFollower

__all__ = ["CheckpointFollower", "Integration", "latest_checkpoint"]
