"""The table kind: encoding a table as a JSON file with "columns" and "rows"."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

from sglog._util import clean_text, describe_value
from sglog.values.foreign import is_data_frame
from sglog.values.json_converter import JsonConverter
from sglog.values.payload import Deferred, Encoded

MAX_ROWS = 200_000  # W&B's limit
MAX_CELLS = 5_000_000


def table_payload(rows: object, columns: object = None) -> Deferred:
    """Snapshot a table, for the writer thread to encode.

    `rows` is a list of lists or of dicts, a dict of columns, a 2-D array or a DataFrame. `columns`
    selects among columns that have names, and otherwise names them.
    """
    names = None if columns is None else _as_list(columns, "columns to be a list of names")
    names, body = _columns_and_rows(rows, names)
    if len(body) > MAX_ROWS or len(body) * len(names) > MAX_CELLS:
        raise ValueError(
            f"expected at most {MAX_ROWS:,} rows and {MAX_CELLS:,} cells, "
            f"got {len(body):,} rows of {len(names):,}; use add_file"
        )
    header = [clean_text(str(name)) for name in names]
    if len(set(header)) < len(header):
        raise ValueError(f"expected distinct column names, got {header}")
    for number, row in enumerate(body):
        if len(row) != len(header):
            raise ValueError(f"expected {len(header)} cells in row {number}, got {len(row)}")
    table = {"columns": header, "rows": JsonConverter(2 * MAX_CELLS).convert(body)}

    def encode() -> Encoded:
        data = json.dumps(table, allow_nan=False).encode()
        meta = {"rows": len(body), "columns": len(header)}
        return Encoded("table", data=data, suffix=".json", meta=meta)

    return Deferred(encode, 64 * len(body) * len(header))


def _columns_and_rows(rows: Any, names: list[Any] | None) -> tuple[list[Any], list[list[Any]]]:
    """Return the column names and the rows, from any of the forms that a table comes in."""
    if is_data_frame(rows):
        has_labels = any(rows.index.names) or rows.index.dtype.kind not in "iu"
        if has_labels and not set(rows.index.names) & set(rows.columns):  # as after a groupby
            rows = rows.reset_index()
        rows = rows if names is None else rows[_require_columns(names, rows.columns)]
        return list(rows.columns), [list(row) for row in rows.itertuples(index=False, name=None)]
    if isinstance(rows, Mapping):
        names = list(rows) if names is None else _require_columns(names, rows)
        cells = [_as_list(rows[name], f"column {name!r} to be a list") for name in names]
        if len({len(column) for column in cells}) > 1:
            raise ValueError(f"expected columns of one length, got {[len(c) for c in cells]}")
        return names, [list(row) for row in zip(*cells, strict=True)]
    rows = _as_list(rows, "rows: lists, dicts, a 2-D array or a DataFrame")
    if rows and all(isinstance(row, Mapping) for row in rows):
        keys = list(dict.fromkeys(key for row in rows for key in row))
        names = keys if names is None else _require_columns(names, keys)
        return names, [[row.get(name) for name in names] for row in rows]
    body = [_as_list(row, "each row to be a list of cells") for row in rows]
    return list(range(len(body[0]) if body else 0)) if names is None else names, body


def _require_columns(names: list[Any], available: Iterable[Any]) -> list[Any]:
    if missing := [name for name in names if name not in available]:
        raise ValueError(f"expected columns among {list(available)}, got {missing}")
    return names


def _as_list(items: object, expected: str) -> list[Any]:
    if hasattr(items, "tolist"):
        items = items.tolist()
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise TypeError(f"expected {expected}, got {describe_value(items)}")
    return list(items)
