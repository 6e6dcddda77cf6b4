"""The default logger."""

from __future__ import annotations

from collections.abc import Sequence

from sglog.backends import Backend
from sglog.loggers.base import BaseLogger
from sglog.loggers.registry import register_logger


@register_logger("tensorboard")
@register_logger("base_sg_logger")
class TensorBoardLogger(BaseLogger):
    """Local files and TensorBoard, and remote storage if it is set. Needs no account."""

    def create_backends(self) -> Sequence[Backend]:
        return ()
