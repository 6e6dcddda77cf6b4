"""The chart kind: one of `wandb.plot`'s charts, as its table, its description and a picture."""

from __future__ import annotations

import json
from typing import Any

from sglog.values.charts.presets import draw_preset
from sglog.values.encoders.tables import table_payload
from sglog.values.json_converter import JsonConverter
from sglog.values.payload import Encoded

_MAX_SETTINGS = 10_000


def chart_payload(chart: Any) -> Encoded:
    """Copy a chart's table and draw it. One that sglog cannot draw is logged as its table."""
    spec = chart.spec
    description = JsonConverter(_MAX_SETTINGS).convert(
        {
            "preset": spec.spec_name,
            "fields": spec.fields,
            "labels": spec.string_fields,
        }
    )
    table = table_payload(chart.table).encode()
    table.meta["chart"] = description
    assert table.data is not None
    picture = None if table.extra_files else draw_preset(description, json.loads(table.data))
    if picture is None:
        return table
    picture.kind, picture.meta["chart"] = "chart", description
    picture.extra_files["data.json"] = table.data
    return picture
