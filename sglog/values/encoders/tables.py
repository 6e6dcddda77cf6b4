"""The table kind: encoding a table as a JSON file with "columns" and "rows"."""

from __future__ import annotations

import enum
import itertools
import json
import math
from collections.abc import Iterable, Mapping
from typing import Any

from sglog._util import clean_text, describe_value
from sglog.values.config_fields import fields_of
from sglog.values.encoders.cell_values import convert_cells
from sglog.values.encoders.cells import MediaCells, encode_media, media_bytes, take_media
from sglog.values.foreign import is_data_frame, is_series, is_tensor, wandb_type
from sglog.values.frames import frame_columns, has_labels, labelled_items
from sglog.values.payload import Deferred, Encoded
from sglog.values.plain import to_python
from sglog.values.tags import to_tag

MAX_ROWS = 200_000  # W&B's limit
MAX_CELLS = 5_000_000
_TOO_LARGE = f"expected at most {MAX_ROWS:,} rows and {MAX_CELLS:,} cells, got more; use add_file"
_CELLS_A_CHUNK = 20_000


def table_payload(rows: object, columns: object = None) -> Deferred:
    """Snapshot a table, for another thread to encode.

    `rows` is a list of lists or of dicts, a dict of columns or of named rows, a 2-D array, any
    library's frame or a `wandb.Table`. `columns` selects among columns that have names, and
    otherwise names them. A cell can hold media.
    """
    names = (
        None if columns is None else _as_list(columns, "columns to be a list of names", MAX_CELLS)
    )
    names, body = _columns_and_rows(rows, names)
    header = [clean_text(_heading(name)) for name in names]
    if len(set(header)) < len(header):
        raise ValueError(f"expected distinct column names, got {header}")
    for number, row in enumerate(body):
        if len(row) != len(header):
            raise ValueError(f"expected {len(header)} cells in row {number}, got {len(row)}")
    media = take_media(header, body)
    cells = convert_cells(header, body, 2 * MAX_CELLS)
    size = 64 * len(body) * len(header) + media_bytes(media)
    return Deferred("table", lambda: _encode_json(header, cells, media), size)


def _heading(name: object) -> str:
    """Spell a column's name. One of several levels, as `agg` gives them, is joined like a tag."""
    if isinstance(name, enum.Enum):
        return to_tag(name)
    if isinstance(name, tuple):
        return "/".join(filter(None, map(_heading, name)))
    return str(to_python(name) if is_tensor(name) else name)


def _encode_json(header: list[str], rows: list[list[Any]], media: MediaCells) -> Encoded:
    entries, files, warnings = encode_media(header, rows, media) if media else ([], {}, {})
    listed = f', "media": {json.dumps(entries)}' if entries else ""
    # In chunks, because `json.dumps` lets no other thread run until it returns.
    size = 1 + _CELLS_A_CHUNK // (len(header) or 1)
    chunks = (rows[start : start + size] for start in range(0, len(rows), size))
    body = ", ".join(json.dumps(chunk, allow_nan=False)[1:-1] for chunk in chunks)
    data = f'{{"columns": {json.dumps(header)}, "rows": [{body}]{listed}}}'.encode()
    meta = {"rows": len(rows), "columns": len(header)}
    return Encoded(
        "table", data=data, suffix=".json", meta=meta, warnings=warnings, extra_files=files
    )


def _check_size(rows: int, columns: int) -> None:
    if rows > MAX_ROWS or rows * columns > MAX_CELLS:
        raise ValueError(_TOO_LARGE)


def _columns_and_rows(rows: Any, names: list[Any] | None) -> tuple[list[Any], list[list[Any]]]:
    """Return the column names and the rows, from any of the forms that a table comes in.

    The size is checked before each copy, which could take minutes or exhaust the memory.
    """
    if wandb_type(rows) == "Table":
        _check_size(len(rows.data), len(rows.columns))
        names = list(rows.columns) if names is None else _require_columns(names, rows.columns)
        places = list(map(rows.columns.index, names))
        return names, [[row[place] for place in places] for row in rows.data]
    if hasattr(type(rows), "itertuples") or is_series(rows):  # pandas' rows have labels
        _check_size(len(rows), 1)
        rows = _with_labels_as_columns(rows)
        rows = rows if names is None else rows[_require_columns(names, rows.columns)]
        _check_size(*rows.shape)
        return list(rows.columns), [list(row) for row in rows.itertuples(index=False, name=None)]
    if is_data_frame(rows):
        rows = frame_columns(rows, lambda count: _check_size(count, 1))
    if isinstance(rows, Mapping) and any(isinstance(row, Mapping) for row in rows.values()):
        return _named_rows(rows, names)
    if isinstance(rows, Mapping):
        names = list(rows) if names is None else _require_columns(names, rows)
        most_rows = min(MAX_ROWS, MAX_CELLS // (len(names) or 1))
        cells = [_as_list(rows[name], f"column {name!r} to be a list", most_rows) for name in names]
        _check_labels_agree({name: rows[name] for name in names})
        if len({len(column) for column in cells}) > 1:
            raise ValueError(f"expected columns of one length, got {[len(c) for c in cells]}")
        return names, [list(row) for row in zip(*cells, strict=True)]
    rows = _as_list(rows, "rows: lists, dicts, a 2-D array or a DataFrame", MAX_ROWS)
    # `columns` names the fields of a named tuple anew, as it does those of any tuple.
    kept = (list, Mapping) if names is None else (list, Mapping, tuple)
    if rows and type(rows[0]) is not list:
        rows = [row if isinstance(row, kept) else _named_cells(row, names) for row in rows]
    if rows and all(isinstance(row, Mapping) for row in rows):
        _check_size(len(rows), max(map(len, rows)) if names is None else len(names))
        distinct_rows = {id(row): row for row in rows}.values()
        keys = dict.fromkeys(itertools.chain.from_iterable(distinct_rows))
        names = list(keys) if names is None else _require_columns(names, keys)
        _check_size(len(rows), len(names))
        return names, [[row.get(name) for name in names] for row in rows]
    body = [_as_list(row, "each row to be a list of cells", MAX_CELLS // len(rows)) for row in rows]
    return list(range(len(body[0]) if body else 0)) if names is None else names, body


def _named_rows(
    rows: Mapping[Any, Any], names: list[Any] | None
) -> tuple[list[Any], list[list[Any]]]:
    """Return a row for each entry of a dict of dicts, with its key in the first column.

    A lone value among them, as "accuracy" is in scikit-learn's report, goes in the column "value".
    """
    _check_size(len(rows), 1)
    dicts = [row if isinstance(row, Mapping) else {"value": row} for row in rows.values()]
    names, body = _columns_and_rows(dicts, names)
    label = "name"
    while label in names:
        label += " (index)"
    _check_size(len(body), len(names) + 1)
    return [label, *names], [[key, *row] for key, row in zip(rows, body, strict=True)]


def _with_labels_as_columns(rows: Any) -> Any:
    """Return a pandas frame or Series as a frame whose first columns say what each row is."""
    is_labelled = has_labels(rows)
    if is_series(rows):
        rows = rows.to_frame("value" if rows.name is None else rows.name)
    if not is_labelled:
        return rows
    index, levels = rows.index, []
    for level, name in enumerate(index.names):
        if name is None or name not in rows.columns:
            levels.append(level)
        elif list(index.get_level_values(level)) != list(rows[name]):  # a count under its name
            rows = rows.rename_axis([f"{n} (index)" if n == name else n for n in rows.index.names])
            levels.append(level)
    return rows.reset_index(levels) if levels else rows


def _named_cells(row: Any, names: list[Any] | None) -> Any:
    """Return a row's cells by name if they have names, and else the row."""
    if not is_series(row):
        return row if type(row) is tuple else fields_of(row) or row
    items = labelled_items(row)
    # With other names than its own, `columns` names the cells anew.
    return items if items and (names is None or set(names) <= set(items)) else row


def _check_labels_agree(columns: Mapping[Any, Any]) -> None:
    """Refuse Series whose items would share a row by their place, against what their labels say."""
    series = [(name, column) for name, column in columns.items() if is_series(column)]
    labelled = [(name, column.index) for name, column in series if has_labels(column)]
    for (name, index), (other_name, other) in itertools.pairwise(labelled):
        if not index.equals(other):
            raise ValueError(
                f"the columns {name!r} and {other_name!r} differ in their labels or their order; "
                "pass pandas.DataFrame(columns), which aligns them"
            )


def _require_columns(names: list[Any], available: Iterable[Any]) -> list[Any]:
    if missing := [name for name in names if name not in available]:
        raise ValueError(f"expected columns among {list(available)}, got {missing}")
    return names


def _as_list(items: Any, expected: str, limit: int) -> list[Any]:
    """Return up to `limit` items as a list. More than that make the table too large."""
    if type(items) is not list:
        if isinstance(items, set | frozenset) and len(items) > 1:
            raise TypeError(f"expected {expected}, got a set, which has no order")
        shape = getattr(items, "shape", ())
        if shape and (shape[0] > limit or math.prod(shape) > MAX_CELLS):
            raise ValueError(_TOO_LARGE)
        items = to_python(items)
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise TypeError(f"expected {expected}, got {describe_value(items)}")
    listed = list(itertools.islice(items, limit + 1))
    if len(listed) > limit:
        raise ValueError(_TOO_LARGE)
    return listed
