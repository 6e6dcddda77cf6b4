"""The table of kinds: each kind of record that a run folder can hold, declared once.

To add a kind, give it a row with a `fallback`. Every backend without a panel of its own for it
then receives it as that picture, table, text or file, and `read_run` returns it from `media`.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Container
from pathlib import Path
from typing import Literal

from sglog.format.alerts import Alert
from sglog.format.records import Record
from sglog.format.summary import summary_text


@dataclasses.dataclass(frozen=True)
class Kind:
    """What the records of one kind hold, and how to show them where the kind is unknown."""

    name: str
    has_file: bool = False
    """Whether `record.path` names a file that holds the value."""
    value_type: type = object
    """The type of `record.value`. A record with another one is damaged."""
    role: Literal["scalar", "media", "config", "file", "run", "event"] = "media"
    """Scalars and media form series over steps. A "file" record tells of a file, by its name.

    A "run" record tells of the run as a whole. Its step counts the records of its kind.
    An "event" is for TensorBoard alone: backends and `read_run` leave it out.
    """
    fallback: Literal["image", "table", "text", "file"] | None = None
    """A kind that the same record can be read as, so that nothing is encoded twice.

    For "image", the file is a PNG and `meta` has its "height" and "width". For "table", the file
    is JSON with "columns" and "rows". For "text", the value is a str, or the kind has `as_text`.
    Any file does for "file".
    """
    as_text: Callable[[Record], str] | None = None
    """Gives the text that the fallback "text" shows, where the value is not that already."""
    data_file: str | None = None
    """The key of the further file with the value's data, which `read_data` parses.

    If a record has no such further file, `record.path` is that file.
    """
    name_suffixes: tuple[str, ...] = ()
    """What backends add to a series' name for its parts. No other series may take those names."""


_TABLE = (
    Kind("scalar", role="scalar"),
    Kind("config", value_type=dict, role="config"),
    Kind("image", has_file=True),
    Kind("video", has_file=True),
    Kind("audio", has_file=True),
    Kind("table", has_file=True),
    Kind("text", value_type=str),
    Kind("histogram", value_type=dict, name_suffixes=("/non_finite",)),
    Kind("graph", value_type=str),
    Kind("pr_curve", has_file=True, value_type=dict, fallback="image", name_suffixes=("_table",)),
    Kind(
        "confusion_matrix",
        has_file=True,
        fallback="image",
        data_file="data.npz",
        name_suffixes=("_table",),
    ),
    Kind("embedding", has_file=True, fallback="file", data_file="data.npz"),
    Kind(
        "mesh",
        has_file=True,
        fallback="file",
        data_file="data.npz",
        name_suffixes=("_VERTEX", "_FACE", "_COLOR"),
    ),
    Kind("plotly", has_file=True, fallback="file", data_file="data.json"),
    Kind("chart", True, fallback="image", data_file="data.json", name_suffixes=("_table",)),
    Kind("alert", False, dict, "run", fallback="text", as_text=lambda r: str(Alert.of(r))),
    Kind("summary", False, dict, "run", fallback="text", as_text=summary_text),
    Kind("tensorboard", role="event"),
    Kind("checkpoint", role="file"),
    Kind("file", role="file"),
    Kind("removal", role="file"),
)

KINDS = {kind.name: kind for kind in _TABLE}
"""Each kind by its name. A run that a later release wrote can hold others."""
BASIC_KINDS = frozenset(
    kind.name for kind in _TABLE if kind.fallback is None and kind.role != "event"
)
"""The kinds that every backend is given as they are, and so needs an answer for."""
FILE_KINDS = tuple(kind.name for kind in _TABLE if kind.role == "file")
"""The kinds whose records tell of a file, and belong to no series."""


def preferring_mp4(record: Record) -> Record:
    """Return a video's record with the path of its MP4 file, if it has one beside its GIF."""
    if record.path is None or "mp4" not in record.meta:
        return record
    return dataclasses.replace(record, path=record.path.with_suffix(".mp4"))


def extra_files(record: Record) -> dict[str, Path]:
    """Return the files that a record has beside `path`, by their keys, such as "mask.png"."""
    if record.path is None or "files" not in record.meta:
        return {}
    files = record.meta["files"].items()
    return {key: record.path.with_name(name.rpartition("/")[2]) for key, name in files}


def all_files(record: Record) -> list[Path]:
    """Return every file of a record, each once, with `path` first."""
    paths = [record.path, preferring_mp4(record).path, *extra_files(record).values()]
    return [path for path in dict.fromkeys(paths) if path is not None]


def with_fallback(record: Record, native_kinds: Container[str], folder: Path) -> Record:
    """Return the record as its fallback kind, unless its own kind is among `native_kinds`.

    A kind without a fallback, or one of a later release, stays as it is.
    """
    kind = KINDS.get(record.kind)
    if kind is None or kind.fallback is None or kind.name in native_kinds:
        return record
    if kind.fallback == "file" and record.path is not None:
        name = record.path.relative_to(folder).as_posix()
        return dataclasses.replace(record, kind="file", tag=name, name=name, value=None, meta={})
    value = kind.as_text(record) if kind.as_text else record.value
    return dataclasses.replace(record, kind=kind.fallback, value=value)
