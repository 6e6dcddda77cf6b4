"""The cells of a table that are not media, as JSON values that keep their meaning."""

from __future__ import annotations

import itertools
import math
import numbers
from typing import Any

from sglog._util import describe_value, with_subject
from sglog.values import foreign
from sglog.values.config_fields import fields_of
from sglog.values.descriptions import has_own_repr
from sglog.values.frames import labelled_items
from sglog.values.json_converter import JsonConverter
from sglog.values.metrics import compute
from sglog.values.pictures import is_picture
from sglog.values.plain import is_collection, to_list, to_python, to_text

PLAIN_TYPES = {int, float, str, bool, type(None)}
MAX_CELL_ELEMENTS = 2**16


def convert_cells(header: list[str], rows: list[list[Any]], limit: int) -> list[list[Any]]:
    """Return a copy of the rows, of up to `limit` JSON values. An error says which cell is bad."""
    if set(map(type, itertools.chain.from_iterable(rows))) <= PLAIN_TYPES:
        converted: list[list[Any]] = JsonConverter(limit).convert(rows)
        return converted
    converter, converted = _CellConverter(limit), []
    for number, row in enumerate(rows):
        converted.append(cells := list[Any]())
        try:
            cells.extend(map(converter.convert, row))
        except (TypeError, ValueError) as error:
            raise with_subject(f"row {number} of {header[len(cells)]!r}", error) from None
    return converted


class _CellConverter(JsonConverter):
    """Unlike a config, a table holds data: an array is kept whole, and a mere name will not do."""

    def convert(self, value: object) -> Any:
        is_plain = type(value) in PLAIN_TYPES or type(value) is list
        return super().convert(value if is_plain else _simplified(value))

    def _convert_object(self, value: Any) -> Any:
        if has_own_repr(value) or callable(value):
            return super()._convert_object(value)
        if any("__str__" in vars(base) for base in type(value).__mro__[:-1]):
            return self.convert(str(value))
        raise TypeError(f"expected a value with a text of its own, got a {type(value).__name__}")


def _simplified(value: Any) -> Any:
    if isinstance(value, float):
        return value
    if foreign.is_missing(value):
        return None
    if (text := to_text(value)) is not None:
        return text
    if isinstance(value, numbers.Real):
        return value
    is_figure = foreign.is_figure(value) or foreign.is_plotly_figure(value)
    if is_figure or is_picture(value) or foreign.wandb_type(value) or foreign.is_data_frame(value):
        raise TypeError(
            f"cannot show a {type(value).__name__} there; log it under a tag of its own"
        )
    if foreign.is_metric(value):
        return _simplified(compute(value))
    if foreign.is_series(value) and len(value) <= MAX_CELL_ELEMENTS:
        return labelled_items(value) or _elements(value)
    if foreign.is_array(value) or hasattr(type(value), "as_py"):
        return _elements(value)
    is_list = is_collection(value) and fields_of(value) is None and not foreign.is_omegaconf(value)
    return to_list(value) if is_list else value


def _elements(array: Any) -> Any:
    """Return an array as nested lists, or as its one element."""
    from sglog.values.arrays import snapshot

    if math.prod(getattr(array, "shape", ())) > MAX_CELL_ELEMENTS:
        raise ValueError(
            f"expected at most {MAX_CELL_ELEMENTS:,} numbers in a cell, "
            f"got {describe_value(array)}; for a picture, pass sglog.Image(...)"
        )
    is_real_tensor = foreign.is_tensor(array) and not array.is_complex()
    plain = array if is_real_tensor else to_python(array)
    return snapshot(array, MAX_CELL_ELEMENTS).tolist() if plain is array else _simplified(plain)
