"""W&B's table of kinds, and how a record of each kind becomes a value that W&B shows.

Media objects are made from the encoded files, so that W&B has the very bytes that TensorBoard has.
Each function imports wandb itself: the table is read on ranks that never load it.
"""

from __future__ import annotations

import html
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sglog._util import describe_error
from sglog.backends.sender import Route
from sglog.backends.wandb import evaluation, pictures
from sglog.format import Record, preferring_mp4


@dataclass(frozen=True)
class AsMedia:
    """The kind is shown as a media object, which has a file and a row of its own."""

    convert: Callable[[Record], Any]
    """Makes the object, such as a `wandb.Image` or a chart.

    It can also give several in a dict, by what each adds to the series' key.
    """


@dataclass(frozen=True)
class AsRowValues:
    """The kind is shown as JSON values, which share a row with the scalars of their step."""

    convert: Callable[[Record], tuple[dict[str, Any], int]]
    """Gives the values, by what each adds to the series' key, and how many numbers they hold."""


def _histogram(record: Record) -> tuple[dict[str, Any], int]:
    import wandb

    bins = record.value
    values = {"": wandb.Histogram(np_histogram=(bins["counts"], bins["edges"])).to_json()}
    if bins["non_finite"]:
        values["/non_finite"] = bins["non_finite"]
    return values, 2 * len(bins["edges"])


def _text(record: Record) -> Any:
    if record.meta.get("html"):
        return pictures.web_page(record.value)
    page = f"<small>{html.escape(_step(record))}</small><pre>\n{html.escape(record.value)}</pre>"
    return pictures.web_page(f'<meta charset="utf-8">{page}', inject=False)


def _image(record: Record) -> Any:
    import wandb

    try:
        path, caption = _file(record), _caption(record)
        layered = pictures.layered_images(record, caption)
        return wandb.Image(str(path), caption=caption) if layered is None else layered
    except OSError as error:
        if error.errno is None:  # Pillow's word for a damaged file
            raise ValueError(describe_error(error)) from error
        raise


def _video(record: Record) -> Any:
    import wandb

    shown = preferring_mp4(record)
    format_: Any = "gif" if shown is record else "mp4"
    return wandb.Video(str(_file(shown)), caption=_caption(record), format=format_)


def _audio(record: Record) -> Any:
    import wandb

    path, caption = str(_file(record)), _caption(record)
    return wandb.Audio(path, sample_rate=record.meta["sample_rate"], caption=caption)


def _table(record: Record) -> Any:
    table = pictures.table(record, _file(record))
    return evaluation.chart(record, table) if "chart" in record.meta else table


def _file(record: Record) -> Path:
    if record.path is None or not record.path.is_file():
        raise ValueError(f"{record.path} is gone")
    return record.path


def _step(record: Record) -> str:
    """Write out the step: the slider of a media panel ignores definitions, and counts rows."""
    return f"{record.axis} {record.step}"


def _caption(record: Record) -> str:
    own = record.meta.get("caption")
    return f"{own} ({_step(record)})" if own else _step(record)


KIND_TABLE: Mapping[str, Route | AsMedia | AsRowValues] = {
    "scalar": Route.SCALAR,
    "config": Route.CONFIG,
    "text": AsMedia(_text),
    "image": AsMedia(_image),
    "video": AsMedia(_video),
    "audio": AsMedia(_audio),
    "table": AsMedia(_table),
    "histogram": AsRowValues(_histogram),
    "graph": AsMedia(_text),
    "pr_curve": AsMedia(evaluation.pr_curve),
    "confusion_matrix": AsMedia(evaluation.confusion_matrix),
    "embedding": AsMedia(evaluation.embedding),
    "mesh": AsMedia(evaluation.mesh),
    "plotly": AsMedia(evaluation.plotly_figure),
    "chart": AsMedia(evaluation.chart),
    "alert": Route.ALERT,
    "summary": Route.SUMMARY,
    "checkpoint": Route.CHECKPOINT,
    "file": Route.FILE,
    "removal": Route.IGNORE,  # W&B keeps a file that retention has deleted from the run folder
}
