"""Records as TensorBoard summaries."""

from __future__ import annotations

import html
import json
import re
from collections.abc import Mapping
from typing import Any

from tensorboard.compat.proto import summary_pb2, tensor_pb2, types_pb2
from tensorboard.plugins.hparams import metadata as hparams_metadata
from tensorboard.plugins.hparams import plugin_data_pb2

from sglog.format import Record, leaves

Value = Any  # summary_pb2.Summary.Value, which has no type information
_Summary = summary_pb2.Summary
_MAX_TABLE_ROWS = 1000  # the browser lays out all of them, for every step


def summary_values(record: Record, data: bytes | None) -> list[Value]:
    name, meta = record.name, record.meta
    match record.kind:
        case "scalar":
            # Not a float64 tensor: the Rust loader shows no points for those.
            return [_Summary.Value(tag=name, simple_value=record.value)]
        case "image" | "video":
            picture = {"height": meta["height"], "width": meta["width"]}
            values = [_Summary.Value(tag=name, image={**picture, "encoded_image_string": data})]
            if "caption" in meta:
                values.append(_text(f"{name} (caption)", _verbatim(meta["caption"])))
            return values
        case "audio":
            audio = _Summary.Audio(
                sample_rate=meta["sample_rate"],
                num_channels=meta["channels"],
                length_frames=meta["frames"],
                encoded_audio_string=data,
                content_type="audio/wav",
            )
            return [_Summary.Value(tag=name, audio=audio)]
        case "histogram":
            return _histogram(name, record.value)
        case "text" | "graph":
            return [_text(name, record.value if meta.get("markdown") else _verbatim(record.value))]
        case "config":
            return [_text(name, _verbatim(json.dumps(record.value, indent=2, ensure_ascii=False)))]
        case "table":
            return [_text(name, _table(json.loads(data or b"")))]
    return []


def _histogram(name: str, bins: Mapping[str, Any]) -> list[Value]:
    values = []
    if bins["count"]:
        edges, counts = bins["edges"], bins["counts"]
        # TensorBoard trims empty outer bins, then draws from `min` to `max`: give it edges.
        filled = [number for number, count in enumerate(counts) if count] or [0]
        first, last = filled[0], filled[-1] + 1
        histogram = summary_pb2.HistogramProto(
            min=edges[first],
            max=edges[last],
            num=sum(counts),
            sum=bins["sum"],
            sum_squares=bins["sum_squares"],
            bucket_limit=edges[first + 1 : last + 1],
            bucket=counts[first:last],
        )
        values.append(_Summary.Value(tag=name, histo=histogram))
    if bins["non_finite"]:
        values.append(_Summary.Value(tag=f"{name}/non_finite", simple_value=bins["non_finite"]))
    return values


def _text(name: str, markdown: str) -> Value:
    tensor = tensor_pb2.TensorProto(dtype=types_pb2.DT_STRING, string_val=[markdown.encode()])
    return _Summary.Value(
        tag=name, tensor=tensor, metadata={"plugin_data": {"plugin_name": "text"}}
    )


def _verbatim(text: str) -> str:
    """TensorBoard renders text as Markdown. Only a fenced block shows it as typed."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"


def _table(table: Mapping[str, Any]) -> str:
    def row(element: str, cells: list[Any]) -> str:
        texts = (c if isinstance(c, str) else "" if c is None else json.dumps(c) for c in cells)
        # Backticks too: a fence inside a cell would end the HTML block.
        escaped = (html.escape(t).replace("`", "&#96;").replace("\n", "<br>") for t in texts)
        return "<tr>" + "".join(f"<{element}>{text}</{element}>" for text in escaped) + "</tr>"

    rows = table["rows"]
    body = "".join(row("td", cells) for cells in rows[:_MAX_TABLE_ROWS])
    text = f"<table><thead>{row('th', table['columns'])}</thead><tbody>{body}</tbody></table>"
    if len(rows) > _MAX_TABLE_ROWS:
        text += f"\n\nThe first {_MAX_TABLE_ROWS} of {len(rows)} rows. All are in the run folder."
    return text


def hparams_value(config: Mapping[str, Any]) -> Value:
    """Only `session_start_info`: an experiment summary would hide other runs' columns."""
    session = plugin_data_pb2.SessionStartInfo()
    for path, value in leaves(config):
        name = "/".join(path)
        if isinstance(value, bool):
            session.hparams[name].bool_value = value
        elif isinstance(value, float) or (isinstance(value, int) and abs(value) <= 2**53):
            session.hparams[name].number_value = value
        else:
            session.hparams[name].string_value = value if type(value) is str else json.dumps(value)
    plugin_data = plugin_data_pb2.HParamsPluginData(session_start_info=session)
    return _Summary.Value(
        tag=hparams_metadata.SESSION_START_INFO_TAG,
        tensor=tensor_pb2.TensorProto(dtype=types_pb2.DT_FLOAT, float_val=[0]),
        metadata=hparams_metadata.create_summary_metadata(plugin_data),
    )
