"""Uploads the files of W&B's media objects, under names by which a missing one is found."""

from __future__ import annotations

import re
from typing import Any

import wandb

from sglog._util import describe_error
from sglog.backends.wandb import internals
from sglog.backends.wandb.internals import ClientRun
from sglog.backends.wandb.kinds import AsMedia
from sglog.format import Record, layout

_ID_IN_FILE_NAME = re.compile(r"media/.*_(\d+x\d+(?:-\d+)?)\.")


def media_id(record: Record) -> str:
    """Return the id that ends the name of the record's file in W&B."""
    return f"{record.position.segment}x{record.position.offset}"


def id_of_file(name: str) -> str | None:
    """Return the `media_id` in the name of a run file, or None if it has none."""
    match = _ID_IN_FILE_NAME.match(name)
    return match and match[1]


def has_layers(record: Record) -> bool:
    """Whether the record is a picture with boxes or masks, which W&B keeps in several files."""
    return record.kind == "image" and "files" in record.meta


def upload(
    run: ClientRun, record: Record, kind: AsMedia, key: str
) -> tuple[dict[str, Any], list[str]]:
    """Make the record's media objects, and start the upload of their files.

    Returns the objects, by what each adds to the series' `key` in a row, and the ids under which
    the files are on their way, if they are. Raises ValueError if the client cannot make anything of
    the record, which no retry would change.
    """
    try:
        media = kind.convert(record)
    except (OSError, MemoryError):  # such as a full disk
        raise
    except Exception as error:  # such as Pillow's guard against very large pictures
        raise ValueError(describe_error(error)) from error
    name = layout.slug(record.name)
    if has_layers(record):
        if bound_layers := internals.bind_layered_images(
            run, media, key, name, record.step, media_id(record)
        ):
            return {"": bound_layers[0]}, bound_layers[1]
        return {"": media}, []
    objects = media if isinstance(media, dict) else {"": media}
    # A chart's file is its table, which the client logs under `<key>_table`.
    chart = wandb.plot.CustomChart  # type: ignore[attr-defined,unused-ignore]
    files = (item.table if isinstance(item, chart) else item for item in objects.values())
    bound = [internals.bind_media(run, file, name, record.step, media_id(record)) for file in files]
    return objects, [media_id(record)] if all(bound) else []
