"""Records that are not numbers, as artifacts.

A name depends on its record alone, so sending a record again replaces its files.
"""

from __future__ import annotations

import contextlib
import io
import json
from collections.abc import Mapping
from pathlib import Path

from sglog.backends.mlflow import names, tracking
from sglog.format import Record, layout

KINDS = ("image", "video", "audio", "text", "graph", "table", "histogram")
_TABLES_TAG = "mlflow.loggedArtifacts"
_THUMBNAIL = (256, 256)


def milliseconds(seconds: float) -> int:
    return int(seconds * 1000)


def artifacts(record: Record) -> dict[str, Path | bytes]:
    stem = _stem(record, record.kind)
    if record.kind in ("text", "graph"):
        return {f"{stem}.{'md' if record.meta.get('markdown') else 'txt'}": record.value.encode()}
    if record.kind == "histogram":
        return {f"{stem}.json": _json(record.value)}
    if record.path is None or not record.path.is_file():
        raise FileNotFoundError(record.path)
    if record.kind == "table":  # as `mlflow.load_table` and the UI read it
        table = json.loads(record.path.read_bytes())
        return {f"{stem}.json": _json({"columns": table["columns"], "data": table["rows"]})}
    if record.kind == "image":
        return _image(record, record.path)
    return {f"{stem}{record.path.suffix}": record.path}


def tags(record: Record, held: Mapping[str, str]) -> dict[str, str]:
    """What tells the UI that the record's artifact is more than a file."""
    if record.kind == "image":
        return {"mlflow.loggedImages": "True"}
    if record.kind != "table":
        return {}
    entry = {"path": f"{_stem(record, 'table')}.json", "type": "table"}
    listed = [*(item for item in json.loads(held.get(_TABLES_TAG, "[]")) if item != entry), entry]
    while len(json.dumps(listed)) > tracking.MAX_TAG_VALUE:
        del listed[0]
    return {_TABLES_TAG: json.dumps(listed)}


def _stem(record: Record, kind: str) -> str:
    moment = f"{record.step:06d}_{milliseconds(record.time)}_{record.position.offset}"
    return f"{layout.MEDIA}/{kind}/{names.series(record.name)}/{moment}"


def _image(record: Record, path: Path) -> dict[str, Path | bytes]:
    """Named as by `mlflow.log_image`, which gives the UI's image grid with its step slider."""
    stem = (
        f"{names.IMAGES}/{names.series(record.name)}+step+{record.step}"
        f"+timestamp+{milliseconds(record.time)}+{record.position.offset}"
    )
    files: dict[str, Path | bytes] = {f"{stem}.png": path}
    with contextlib.suppress(Exception):  # too large for Pillow, or a Pillow without WebP
        files[f"{stem}+compressed.webp"] = _thumbnail(path)
    if "caption" in record.meta:
        files[f"{_stem(record, 'caption')}.txt"] = record.meta["caption"].encode()
    return files


def _thumbnail(path: Path) -> bytes:
    from PIL import Image

    with Image.open(path) as image:
        image.thumbnail(_THUMBNAIL)
        image.save(data := io.BytesIO(), "webp")
    return data.getvalue()


def _json(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode()
