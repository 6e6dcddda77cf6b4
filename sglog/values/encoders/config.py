"""The config kind: converting a config to JSON, with its secrets masked."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import Any

from sglog._util import describe_value
from sglog._util.secrets import masking
from sglog.values.config_fields import (
    Fields,
    Undeclared,
    config_fields,
    fields_of,
    looks_like_config,
)
from sglog.values.config_file import read_config_file
from sglog.values.descriptions import describe_object, qualified_name
from sglog.values.foreign import is_series
from sglog.values.frames import labelled_items
from sglog.values.json_converter import JsonConverter
from sglog.values.payload import Encoded

MAX_VALUES = 1_000_000
_MAX_VALUES_AN_OBJECT = 10_000  # a larger one within a config holds data, not settings
_FILE_SUFFIXES = (".yaml", ".yml", ".json")


def config_payload(config: Any) -> Encoded:
    """Convert a config to a masked JSON object, on the calling thread.

    It takes whatever `config_fields` does, and the path of a YAML or JSON file.
    """
    is_path = isinstance(config, str | os.PathLike)
    fields = _file_fields(config) if is_path else config_fields(config)
    if fields is None:
        got = f"the class {config.__name__}" if isinstance(config, type) else describe_value(config)
        raise TypeError(
            "expected a mapping, a dataclass or another instance or class with public attributes, "
            f"or the path of a YAML or JSON file, got {got}"
        )
    return Encoded("config", masking.mask(_ConfigConverter(config).convert(fields)))


def _file_fields(path: str | os.PathLike[str]) -> Fields | None:
    """Read a config file. In W&B's form, each of its keys has a "value" and perhaps a "desc"."""
    if not os.fspath(path).lower().endswith(_FILE_SUFFIXES):
        return None
    try:
        fields = read_config_file(path)
    except OSError as error:
        raise ValueError(f"{path} cannot be read: {error.strerror}") from None
    entries = {key: entry for key, entry in fields.items() if key != "wandb_version"}
    if all(isinstance(e, dict) and e.keys() - {"desc"} == {"value"} for e in entries.values()):
        return {key: entry["value"] for key, entry in entries.items()}
    return fields


class _ConfigConverter(JsonConverter):
    """Also takes the fields of the config objects within `root`, and masks what a repr shows."""

    def __init__(self, root: object) -> None:
        super().__init__(MAX_VALUES)
        self._root = root

    def convert(self, value: object) -> Any:
        if type(value) is not Undeclared:
            return super().convert(value)
        with self._attempt():
            return super().convert(value.value)
        return qualified_name(type(value.value))

    @contextlib.contextmanager
    def _attempt(self) -> Iterator[None]:
        """Give up on what is too large, or whose own code fails, so that it costs only itself."""
        limit = self._limit
        self._limit = min(limit, self._size + _MAX_VALUES_AN_OBJECT)
        try:
            yield
        except Exception:
            pass  # what it has counted stays counted, which bounds the work of many such values
        finally:
            self._limit = limit

    def _convert_container(self, value: Any) -> Any:
        is_ancestor = (value is self._root and bool(self._parents)) or id(value) in self._parents
        if is_ancestor and not isinstance(value, dict | list):  # as in `cfg.model.parent = cfg`
            return qualified_name(value if isinstance(value, type) else type(value))
        return super()._convert_container(value)

    def _fields_of(self, value: Any) -> Fields | None:
        if is_series(value) and len(value) <= _MAX_VALUES_AN_OBJECT:
            return labelled_items(value)
        return None if fields_of(value) is None else config_fields(value)

    def _convert_object(self, value: object) -> Any:
        if isinstance(value, bytes):
            return self.convert(value.decode(errors="backslashreplace"))
        with self._attempt():
            if looks_like_config(value) and (fields := config_fields(value)):
                return self._convert_mapping(fields)
        return self.convert(masking.mask_attributes(describe_object(value), value))
