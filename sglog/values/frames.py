"""Reading the columns of any library's data frame, and the labels of pandas' rows."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable
from typing import Any

from sglog._util import describe_value
from sglog.values.foreign import column_names, is_arrow_stream, is_instance, is_series


def has_labels(rows: Any) -> bool:
    """Whether the labels of a pandas frame or Series say what each row is, and not just where."""
    index = rows.index
    if any(name is not None for name in index.names) or index.dtype.kind not in "iu":
        return True
    # `value_counts` gives these names, and its labels have none if the counted values had none.
    is_counts = is_series(rows) and rows.name in ("count", "proportion")
    return is_counts and not is_instance(index, "pandas", "RangeIndex")


def labelled_items(series: Any) -> dict[Any, Any] | None:
    """Return a Series' items by label, or None if the labels repeat or are only their positions."""
    is_positional = not has_labels(series) and list(series.index) == list(range(len(series)))
    return None if is_positional or not series.index.is_unique else dict(series.items())


def frame_columns(frame: Any, check_rows: Callable[[int], None] | None = None) -> dict[Any, Any]:
    """Return a frame's columns by name, each in its library's own type.

    `check_rows` is told how many rows there are, and can refuse them before any is copied.
    """
    # A database's result has columns too, but they are queries.
    is_query = is_arrow_stream(frame) and not hasattr(type(frame), "__iter__")
    if (names := column_names(frame)) is None or (is_query and not hasattr(frame, "column_names")):
        frame = _read_stream(frame, check_rows)
        names = frame.column_names
    if check_rows:
        check_rows(len(frame))
    if len(set(names)) < len(names):
        raise ValueError(f"expected distinct column names, got {names}")
    return {name: frame[name] for name in names}


def _read_stream(source: Any, check_rows: Callable[[int], None] | None) -> Any:
    if importlib.util.find_spec("pyarrow") is None:
        raise TypeError(f"got {describe_value(source)}, which takes pyarrow to read; install that")
    pyarrow = importlib.import_module("pyarrow")
    reader, batches, count = pyarrow.RecordBatchReader.from_stream(source), [], 0
    for batch in reader:
        batches.append(batch)
        if check_rows:
            check_rows(count := count + len(batch))
    return pyarrow.Table.from_batches(batches, reader.schema)
