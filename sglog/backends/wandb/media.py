"""Uploads the files of W&B's media objects, under names by which a missing one is found."""

from __future__ import annotations

import re
from typing import Any

from sglog._util import describe_error
from sglog.backends.wandb import internals
from sglog.backends.wandb.internals import ClientRun
from sglog.backends.wandb.kinds import AsMedia
from sglog.format import Record, layout

_ID_IN_FILE_NAME = re.compile(r"media/.*_(\d+x\d+)\.")


def media_id(record: Record) -> str:
    """Return the id that ends the name of the record's file in W&B."""
    return f"{record.position.segment}x{record.position.offset}"


def id_of_file(name: str) -> str | None:
    """Return the `media_id` in the name of a run file, or None if it has none."""
    match = _ID_IN_FILE_NAME.match(name)
    return match and match[1]


def upload(run: ClientRun, record: Record, kind: AsMedia) -> tuple[Any, bool]:
    """Make the record's media object, and start the upload of its file.

    Returns the object, for a row, and whether the file is on its way under its `media_id`. Raises
    ValueError if the client cannot make anything of the record, which no retry would change.
    """
    try:
        media = kind.convert(record)
    except (OSError, MemoryError):  # such as a full disk
        raise
    except Exception as error:  # such as Pillow's guard against very large pictures
        raise ValueError(describe_error(error)) from error
    name = layout.slug(record.name)
    return media, internals.bind_media(run, media, name, record.step, media_id(record))
