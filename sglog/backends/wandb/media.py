"""Records of pictures, sound, text and tables as W&B's media objects."""

from __future__ import annotations

import html
import json
import re
from typing import Any

import wandb

from sglog._util import describe_error
from sglog.backends.wandb import internals
from sglog.backends.wandb.internals import ClientRun
from sglog.format import Record, layout

KINDS = ("image", "video", "audio", "text", "graph", "table")
_ID_IN_FILE_NAME = re.compile(r"media/.*_(\d+x\d+)\.")


def media_id(record: Record) -> str:
    """Ends the name of the record's file in W&B, so that a missing one can be sent again."""
    return f"{record.position.segment}x{record.position.offset}"


def id_of_file(name: str) -> str | None:
    """The `media_id` in the name of a run file."""
    match = _ID_IN_FILE_NAME.match(name)
    return match and match[1]


def upload(run: ClientRun, record: Record) -> tuple[Any, bool]:
    """The record as a value for a row, and whether its file is on its way under its id.

    Raises ValueError if the client cannot make anything of it, which no retry would change.
    """
    try:
        media = _convert(record)
    except (OSError, MemoryError):  # such as a full disk
        raise
    except Exception as error:  # such as Pillow's guard against very large pictures
        raise ValueError(describe_error(error)) from error
    name = layout.slug(record.name)
    return media, internals.bind_media(run, media, name, record.step, media_id(record))


def _convert(record: Record) -> Any:
    """From the encoded file, so that W&B has the very bytes that TensorBoard has."""
    # The slider of a media panel ignores definitions and counts rows, so the step is written out.
    place = f"{record.axis} {record.step}"
    if record.kind in ("text", "graph"):
        page = f"<small>{html.escape(place)}</small><pre>\n{html.escape(record.value)}</pre>"
        page = page.encode("ascii", "xmlcharrefreplace").decode()  # wandb writes it in any locale
        return wandb.Html(f'<meta charset="utf-8">{page}', inject=False, data_is_not_path=True)
    if record.path is None or not record.path.is_file():
        raise ValueError(f"{record.path} is gone")
    path, own = str(record.path), record.meta.get("caption")
    caption = f"{own} ({place})" if own else place
    match record.kind:
        case "image":
            try:
                return wandb.Image(path, caption=caption)
            except OSError as error:
                if error.errno is None:  # Pillow's word for a damaged file
                    raise ValueError(describe_error(error)) from error
                raise
        case "video":
            return wandb.Video(path, caption=caption, format="gif")
        case "audio":
            return wandb.Audio(path, sample_rate=record.meta["sample_rate"], caption=caption)
    table = json.loads(record.path.read_bytes())
    return wandb.Table(columns=table["columns"], data=table["rows"], allow_mixed_types=True)
