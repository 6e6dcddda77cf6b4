"""MLflow's table of kinds, and how a record of each kind of media becomes artifacts.

An artifact's name depends on its record alone, so sending a record again replaces its files.
"""

from __future__ import annotations

import contextlib
import io
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from sglog.backends.mlflow import limits, names
from sglog.backends.sender import Route
from sglog.format import Alert, Record, extra_files, layout, preferring_mp4, read_data

_TABLES_TAG = "mlflow.loggedArtifacts"
_THUMBNAIL = (256, 256)


ArtifactFiles = dict[str, Path | bytes]
"""The artifacts of one record, by path: each a file of the run folder, or its contents."""


@dataclass(frozen=True)
class AsArtifacts:
    """How MLflow shows a kind of media: as artifacts, which tags and metrics can go with."""

    files: Callable[[Record], ArtifactFiles]
    """Raises FileNotFoundError or ValueError if the record's file is gone or damaged."""
    tags: Callable[[Record, Mapping[str, str]], dict[str, str]] = lambda record, held: {}
    """The tags which tell the UI that an artifact is more than a file, given the run's tags."""
    metrics: Callable[[Record], dict[str, float]] = lambda record: {}
    """Numbers to plot, by name."""


def milliseconds(seconds: float) -> int:
    """Convert a record's time to MLflow's unit."""
    return int(seconds * 1000)


def _stem(record: Record, kind: str | None = None) -> str:
    moment = f"{record.step:06d}_{milliseconds(record.time)}_{record.position.offset}"
    return f"{layout.MEDIA}/{kind or record.kind}/{names.series(record.name)}/{moment}"


def _file(record: Record) -> Path:
    if record.path is None or not record.path.is_file():
        raise FileNotFoundError(record.path)
    return record.path


def _text(record: Record) -> ArtifactFiles:
    suffix = "html" if record.meta.get("html") else "md" if record.meta.get("markdown") else "txt"
    return {f"{_stem(record)}.{suffix}": record.value.encode()}


def _alert(record: Record) -> ArtifactFiles:
    return {f"{_stem(record)}.txt": str(Alert.of(record)).encode()}


def _alert_tags(record: Record, held: Mapping[str, str]) -> dict[str, str]:
    """MLflow has no alerts. A tag shows the latest in the table of runs, and in searches."""
    return {"sglog.alert": str(Alert.of(record)).partition("\n")[0]}


def _unchanged_file(record: Record) -> ArtifactFiles:
    path = _file(record)
    return {f"{_stem(record)}{path.suffix}": path}


def _histogram(record: Record) -> ArtifactFiles:
    return {f"{_stem(record)}.json": _json(record.value)}


def _non_finite_count(record: Record) -> dict[str, float]:
    count = record.value["non_finite"]
    return {f"{record.name}/non_finite": float(count)} if count else {}


def _table(record: Record) -> ArtifactFiles:
    """Write a table as `mlflow.load_table` and the UI read it, after its cells' files."""
    table = json.loads(_file(record).read_bytes())
    artifacts: ArtifactFiles = {}
    files = extra_files(record)
    for entry in table.get("media", ()):
        if entry["kind"] == "html":  # the cell holds its source
            continue
        name = f"{_stem(record)}/{entry['file']}"
        artifacts[name] = path = files[entry["file"]]
        if not path.is_file():
            raise FileNotFoundError(path)
        cell: object = name
        if entry["kind"] == "image":  # as `mlflow.log_table` writes it
            small = name
            with contextlib.suppress(Exception):  # too large for Pillow, or a Pillow without WebP
                artifacts[f"{name}.webp"], small = _thumbnail(path), f"{name}.webp"
            cell = {"type": "image", "filepath": name, "compressed_filepath": small}
        table["rows"][entry["row"]][entry["column"]] = cell
    contents = _json({"columns": table["columns"], "data": table["rows"]})
    return {**artifacts, f"{_stem(record)}.json": contents}


def _table_tags(record: Record, held: Mapping[str, str]) -> dict[str, str]:
    entry = {"path": f"{_stem(record)}.json", "type": "table"}
    listed = [*(item for item in json.loads(held.get(_TABLES_TAG, "[]")) if item != entry), entry]
    while len(json.dumps(listed)) > limits.MAX_TAG_VALUE:
        del listed[0]
    return {_TABLES_TAG: json.dumps(listed)}


def _image(record: Record) -> ArtifactFiles:
    """Name a picture as `mlflow.log_image` does, which gives the UI's grid with a step slider."""
    path = _file(record)
    stem = (
        f"{names.IMAGES}/{names.series(record.name)}+step+{record.step}"
        f"+timestamp+{milliseconds(record.time)}+{record.position.offset}"
    )
    files: ArtifactFiles = {f"{stem}.png": path}
    with contextlib.suppress(Exception):  # too large for Pillow, or a Pillow without WebP
        files[f"{stem}+compressed.webp"] = _thumbnail(path)
    if "caption" in record.meta:
        files[f"{_stem(record, 'caption')}.txt"] = record.meta["caption"].encode()
    return files


def _image_tags(record: Record, held: Mapping[str, str]) -> dict[str, str]:
    return {"mlflow.loggedImages": "True"}


def _pr_curve(record: Record) -> ArtifactFiles:
    return _chart(record, list(record.value), list(zip(*record.value.values(), strict=True)))


def _confusion_matrix(record: Record) -> ArtifactFiles:
    """Give the counts that are not 0: all cells of 1,000 classes would be a million rows."""
    data = read_data(record)
    counts, classes = data["counts"], data["class_names"]
    cells = zip(*counts.nonzero(), strict=True)
    rows = [(classes[true], classes[guess], int(counts[true, guess])) for true, guess in cells]
    return _chart(record, ["true", "predicted", "count"], rows)


def _wandb_chart(record: Record) -> ArtifactFiles:
    data = read_data(record)
    return _chart(record, data["columns"], data["rows"])


def _chart(record: Record, columns: list[str], rows: object) -> ArtifactFiles:
    """Return a chart's picture, and its numbers as a table."""
    return {**_image(record), f"{_stem(record)}.json": _json({"columns": columns, "data": rows})}


def _chart_tags(record: Record, held: Mapping[str, str]) -> dict[str, str]:
    return _image_tags(record, held) | _table_tags(record, held)


def _embedding(record: Record) -> ArtifactFiles:
    projector = {f"{_stem(record)}.{key}": path for key, path in extra_files(record).items()}
    return {**_unchanged_file(record), **projector}


def _thumbnail(path: Path) -> bytes:
    from PIL import Image

    with Image.open(path) as image:
        image.thumbnail(_THUMBNAIL)
        image.save(data := io.BytesIO(), "webp")
    return data.getvalue()


def _json(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode()


KIND_TABLE: Mapping[str, Route | AsArtifacts] = {
    "scalar": Route.SCALAR,
    "config": Route.CONFIG,
    "text": AsArtifacts(_text),
    "image": AsArtifacts(_image, tags=_image_tags),
    "video": AsArtifacts(lambda record: _unchanged_file(preferring_mp4(record))),
    "audio": AsArtifacts(_unchanged_file),
    "table": AsArtifacts(_table, tags=_table_tags),
    "histogram": AsArtifacts(_histogram, metrics=_non_finite_count),
    "graph": AsArtifacts(_text),
    "pr_curve": AsArtifacts(_pr_curve, tags=_chart_tags),
    "confusion_matrix": AsArtifacts(_confusion_matrix, tags=_chart_tags),
    "embedding": AsArtifacts(_embedding),
    "mesh": AsArtifacts(_unchanged_file),
    "plotly": AsArtifacts(_unchanged_file),
    "chart": AsArtifacts(_wandb_chart, tags=_chart_tags),
    "alert": AsArtifacts(_alert, tags=_alert_tags),
    "summary": Route.SUMMARY,
    "checkpoint": Route.CHECKPOINT,
    "file": Route.FILE,
    "removal": Route.IGNORE,  # MLflow keeps a file that retention has deleted from the run folder
}
