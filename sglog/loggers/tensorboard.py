"""The default logger."""

from __future__ import annotations

from collections.abc import Sequence

from sglog.backends import Backend
from sglog.loggers.base import BaseLogger
from sglog.loggers.registry import register_logger


@register_logger("tensorboard")
@register_logger("base_sg_logger")
class TensorBoardLogger(BaseLogger):
    """Writes the run folder and TensorBoard's files, and uploads them. It needs no account."""

    def create_backends(self) -> Sequence[Backend]:
        """Return no backends: every run has TensorBoard's files."""
        return ()
