"""How each kind of record is shown in TensorBoard: as the values of a `Summary`."""

from __future__ import annotations

import dataclasses
import html
import itertools
import json
import re
import struct
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import msgspec
from tensorboard.compat.proto import summary_pb2, tensor_pb2, types_pb2
from tensorboard.plugins.hparams import plugin_data_pb2

from sglog.format import Record, extra_files, leaves, with_fallback
from sglog.values.encoders.cells import GRID
from sglog.writer.tensorboard.evaluation import render_mesh, render_pr_curve

Value = Any  # summary_pb2.Summary.Value, which has no type information
_Summary = summary_pb2.Summary
_MAX_TABLE_ROWS = 1000  # the browser lays out all of them, for every step
_MAX_TABLE_SOUNDS = 16
# From `tensorboard.plugins.hparams.metadata`, which is slow to import and loads boto3.
HPARAMS_TAG = "_hparams_/session_start_info"


class _Table(msgspec.Struct):
    """A table's file with its rows left unparsed, since few of them may be shown."""

    columns: list[Any]
    rows: list[msgspec.Raw]
    media: list[dict[str, Any]] = msgspec.field(default_factory=list)


def render(record: Record, data: bytes | None, folder: Path) -> list[Value]:
    """Return the values that show a record of the run in `folder`. `data` is its file's contents.

    A kind without a row in `RENDERERS` is shown as its fallback, and an unknown kind not at all.
    """
    shown = with_fallback(record, RENDERERS, folder)
    if shown.kind == "file" and record.kind != "file":  # TensorBoard has no panel for files
        text = f"Saved in the run folder as {shown.name}"
        shown = dataclasses.replace(record, kind="text", value=text, meta={})
    return RENDERERS.get(shown.kind, _nothing)(shown, data)


def is_hidden(record: Record) -> bool:
    """Whether a record is to get no summary, because other events show the same call."""
    return bool(record.meta.get("tensorboard", {}).get("hidden"))


def _render_scalar(record: Record, data: bytes | None) -> list[Value]:
    # Not a float64 tensor: the Rust loader shows no points for those.
    return [_Summary.Value(tag=record.name, simple_value=record.value)]


def _render_picture(record: Record, data: bytes | None) -> list[Value]:
    name, meta = record.name, record.meta
    image = {"height": meta["height"], "width": meta["width"], "encoded_image_string": data}
    values = [_Summary.Value(tag=name, image=image)]
    if "caption" in meta:
        values.append(_text(f"{name} (caption)", _verbatim(meta["caption"])))
    return values


def _render_audio(record: Record, data: bytes | None) -> list[Value]:
    audio = _Summary.Audio(
        sample_rate=record.meta["sample_rate"],
        num_channels=record.meta["channels"],
        length_frames=record.meta["frames"],
        encoded_audio_string=data,
        content_type="audio/wav",
    )
    return [_Summary.Value(tag=record.name, audio=audio)]


def _render_text(record: Record, data: bytes | None) -> list[Value]:
    markdown = record.value if record.meta.get("markdown") else _verbatim(record.value)
    return [_text(record.name, markdown)]


def _render_config(record: Record, data: bytes | None) -> list[Value]:
    return [_text(record.name, _verbatim(json.dumps(record.value, indent=2, ensure_ascii=False)))]


def _render_table(record: Record, data: bytes | None) -> list[Value]:
    """Show a table as text. Text can hold no media, so that goes into series of its own."""
    table, files = msgspec.json.decode(data or b"", type=_Table), extra_files(record)
    values = [_text(record.name, _html_table(table))]
    if GRID in files:
        grid = files[GRID].read_bytes()
        width, height = struct.unpack_from(">II", grid, 16)
        name, meta = f"{record.name} (pictures)", {"height": height, "width": width}
        values += _render_picture(dataclasses.replace(record, name=name, meta=meta), grid)
    for entry in [entry for entry in table.media if entry["kind"] == "audio"][:_MAX_TABLE_SOUNDS]:
        sound = dataclasses.replace(record, name=f"{record.name} ({entry['file']})", meta=entry)
        values += _render_audio(sound, files[entry["file"]].read_bytes())
    return values


def _render_histogram(record: Record, data: bytes | None) -> list[Value]:
    name, bins = record.name, record.value
    values = []
    if bins["count"]:
        edges, counts = bins["edges"], bins["counts"]
        # TensorBoard trims empty outer bins, then draws from `min` to `max`: give it edges.
        filled = list(itertools.compress(range(len(counts)), counts)) or [0]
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


def _render_embedding(record: Record, data: bytes | None) -> list[Value]:
    size = f"{record.meta['vectors']:,} vectors of {record.meta['dimensions']:,} dimensions"
    return [_text(record.name, f"{size}, in the Projector tab")]


def _nothing(record: Record, data: bytes | None) -> list[Value]:
    return []


RENDERERS: dict[str, Callable[[Record, bytes | None], list[Value]]] = {
    "scalar": _render_scalar,
    "config": _render_config,  # `EventFile` adds the hparams
    "image": _render_picture,
    "video": _render_picture,  # a GIF
    "audio": _render_audio,
    "table": _render_table,
    "text": _render_text,
    "histogram": _render_histogram,
    "graph": _render_text,  # the printed model; `EventFile` adds the traced graph
    "pr_curve": render_pr_curve,
    "embedding": _render_embedding,  # a note; `ProjectorConfig` lists its files
    "mesh": render_mesh,
    "tensorboard": _nothing,  # a whole event, which `EventFile` writes as it is
    "checkpoint": _nothing,
    "file": _nothing,
    "removal": _nothing,
}
"""What TensorBoard shows for each kind. Every kind without a fallback needs a row."""


def _text(name: str, markdown: str) -> Value:
    tensor = tensor_pb2.TensorProto(dtype=types_pb2.DT_STRING, string_val=[markdown.encode()])
    return _Summary.Value(
        tag=name, tensor=tensor, metadata={"plugin_data": {"plugin_name": "text"}}
    )


def _verbatim(text: str) -> str:
    """Return the text as a fenced block: TensorBoard renders any other as Markdown."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"


def _html_table(table: _Table) -> str:
    def row(element: str, cells: list[Any]) -> str:
        texts = (c if isinstance(c, str) else "" if c is None else json.dumps(c) for c in cells)
        # Backticks too: a fence inside a cell would end the HTML block.
        escaped = (html.escape(t).replace("`", "&#96;").replace("\n", "<br>") for t in texts)
        return "<tr>" + "".join(f"<{element}>{text}</{element}>" for text in escaped) + "</tr>"

    rows = table.rows
    body = "".join(row("td", json.loads(bytes(raw))) for raw in rows[:_MAX_TABLE_ROWS])
    text = f"<table><thead>{row('th', table.columns)}</thead><tbody>{body}</tbody></table>"
    if len(rows) > _MAX_TABLE_ROWS:
        text += f"\n\nThe first {_MAX_TABLE_ROWS} of {len(rows)} rows. All are in the run folder."
    return text


def hparams_value(config: Mapping[str, Any]) -> Value:
    """Return the value that shows a config in the HParams dashboard.

    It is only a `session_start_info`: an experiment summary would hide other runs' columns.
    """
    session = plugin_data_pb2.SessionStartInfo()
    for path, value in leaves(config):
        name = "/".join(path)
        if isinstance(value, bool):
            session.hparams[name].bool_value = value
        elif isinstance(value, float) or (isinstance(value, int) and abs(value) <= 2**53):
            session.hparams[name].number_value = value
        else:
            session.hparams[name].string_value = value if type(value) is str else json.dumps(value)
    content = plugin_data_pb2.HParamsPluginData(session_start_info=session).SerializeToString()
    return _Summary.Value(
        tag=HPARAMS_TAG,
        tensor=tensor_pb2.TensorProto(dtype=types_pb2.DT_FLOAT, float_val=[0]),
        metadata={"plugin_data": {"plugin_name": "hparams", "content": content}},
    )
