"""Reading the columns of any library's data frame, by the members that they all have."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable
from typing import Any

from sglog._util import describe_value
from sglog.values.foreign import column_names, is_arrow_stream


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
