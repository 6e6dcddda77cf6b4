"""A value that is kept in a file, and is read only when someone looks into it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from sglog.reading.caching import cached_property


class LazyData(Mapping[str, Any]):
    """The `Media.value` of a kind with a data file, such as an embedding's "vectors"."""

    def __init__(self, name: str, load: Callable[[], dict[str, Any]]) -> None:
        self._name, self._load = name, load

    def __repr__(self) -> str:
        return f"<the data in {self._name}>"

    def __getitem__(self, key: str) -> Any:
        return self._fields[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    @cached_property
    def _fields(self) -> dict[str, Any]:
        return self._load()
