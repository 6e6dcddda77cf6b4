"""Naming the extra that brings a trainer which cannot be imported."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Add to an `ImportError` of the block how to install sglog's extra `extra`."""
    try:
        yield
    except ImportError as error:
        raise type(error)(
            f"{error}. This integration needs sglog's extra {extra!r}. In a clone of sglog, run: "
            f'pip install ".[{extra}]"',
            name=error.name,
        ) from error
