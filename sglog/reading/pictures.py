"""The data behind a picture with boxes or masks, and behind a table with media cells."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from sglog.reading.source import Source


def load(source: Source, kind: str, file: str, names: Mapping[str, str]) -> dict[str, Any]:
    """Return the `Media.value` of an image or a table whose further files have these `names`."""
    return _pictures(source, names) if kind == "image" else _table(source, file, names)


def _pictures(source: Source, names: Mapping[str, str]) -> dict[str, Any]:
    from sglog.values.pictures import files

    prefixes = files.prefixes(names)
    found = [files.unpack(lambda key: source.read(names[key]), prefix) for prefix in prefixes]
    return found[0] if prefixes == [""] else {"images": found}


def _table(source: Source, file: str, names: Mapping[str, str]) -> dict[str, Any]:
    """Return a table whose media cells name their files, with the data of any layers."""
    from sglog.values.pictures import files

    table = json.loads(source.read(file))
    for entry in table["media"]:
        row, column, key = entry.pop("row"), entry.pop("column"), entry["file"]
        cell = {**entry, "file": names[key]}
        if f"{key}/{files.LAYERS}" in names:
            cell["clean_file"] = names[f"{key}/{files.CLEAN}"]
            cell |= files.unpack(lambda key: source.read(names[key]), f"{key}/")
        table["rows"][row][column] = cell
    return {"columns": table["columns"], "rows": table["rows"]}
