"""What the loggers for services, such as W&B, share: one backend of their own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from sglog.backends import Backend
from sglog.loggers import pickling
from sglog.loggers.base import BaseLogger

_Backend = TypeVar("_Backend", bound=Backend)


class ServiceLogger(BaseLogger):
    """A logger whose constructor also takes one backend's options.

    A subclass builds that backend into `_new_backend`, on every rank, so that a bad option raises
    on all of them. It then calls `BaseLogger.__init__`.
    """

    _new_backend: pickling.PackedBackend | None

    def create_backends(self) -> Sequence[Backend]:
        """Return this logger's own backend. It is called once, on the main rank."""
        backend, self._new_backend = self._new_backend, None  # once open, it cannot be pickled
        return [] if backend is None else [pickling.unpack_backend(backend)]

    def _open_backend(self, cls: type[_Backend]) -> _Backend | None:
        """Return the backend of this class, if this process holds the run."""
        primary = self._session_ref.primary()
        backends = primary.backends if primary is not None else ()
        return next((backend for backend in backends if isinstance(backend, cls)), None)
