"""Pictures, sounds, clips and web pages in the cells of a table.

Each becomes a further file of the table's record, and its cell holds that file's key as text. The
table's JSON lists them under "media", so a reader that knows no media cells still has a table.
A web page is kept as a text file, and its cell holds its source.
"""

from __future__ import annotations

import io
import itertools
import numbers
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from sglog._util import with_subject
from sglog.values.encoders.cell_values import PLAIN_TYPES
from sglog.values.foreign import figure_of, wandb_type
from sglog.values.payload import Deferred, Encoded, Warnings
from sglog.values.pictures.value import Image, has_layers, is_picture, snapshot_bytes

if TYPE_CHECKING:
    from sglog.values.arrays import Array

MAX_MEDIA_CELLS = 5000
MAX_MEDIA_BYTES = 2**30
GRID = "grid.png"
"""The key of the file that shows a table's first pictures, for a viewer without media cells."""
_MOST_IN_GRID, _GRID_SIDE = 64, 4096
_SUFFIXES = {"image": "png", "audio": "wav", "video": "gif", "html": "txt"}

MediaCells = dict[tuple[int, int], Image | Deferred]
"""The snapshot of each piece of media, by its row and column."""


def take_media(header: list[str], rows: list[list[Any]]) -> MediaCells:
    """Snapshot the media in a table's rows, and put the key of its file in the place of each."""
    media: MediaCells = {}
    if set(map(type, itertools.chain.from_iterable(rows))) <= PLAIN_TYPES:
        return media
    size = 0
    for number, row in enumerate(rows):
        for column, cell in enumerate(row):
            try:
                taken = None if _is_plain(cell) else _snapshot(cell)
            except (TypeError, ValueError) as error:
                raise with_subject(f"row {number} of {header[column]!r}", error) from None
            if taken is None:
                continue
            media[number, column], size = taken, size + _bytes_of(taken)
            kind = "image" if isinstance(taken, Image) else taken.kind
            row[column] = f"row{number}-col{column}.{_SUFFIXES[kind]}"
            if len(media) > MAX_MEDIA_CELLS or size > MAX_MEDIA_BYTES:
                raise ValueError(
                    f"expected at most {MAX_MEDIA_CELLS:,} pictures and sounds in a table, "
                    f"of {MAX_MEDIA_BYTES // 2**30} GiB in all, got more"
                )
    return media


def _is_plain(cell: Any) -> bool:
    """Rule out most cells quickly, such as numbers and lists of them."""
    first = cell[0] if type(cell) is list and cell else cell
    return type(first) in PLAIN_TYPES or isinstance(first, numbers.Number)


def _snapshot(cell: Any) -> Image | Deferred | None:
    """Return a snapshot of a cell's media, or None if it holds none."""
    import PIL.Image

    from sglog.values.encoders import audio, drawing, images, text, video_files

    if isinstance(cell, Mapping) and "array" in cell and "sampling_rate" in cell:
        return audio.audio_payload(cell["array"], cell["sampling_rate"])
    match wandb_type(cell):
        case "Audio":
            return audio.audio_payload(cell)
        case "Video":
            return video_files.wandb_video_payload(cell)
        case "Html":
            source = text.text_payload(cell).value
            return Deferred("html", lambda: Encoded("html", source, source.encode()), len(source))
    if isinstance(cell, list | tuple) and cell and is_picture(cell[0]):
        if len(cell) == 1:
            return Image(cell[0])
        grid = images.grid_payload(cell).encode()
        return Image(PIL.Image.open(io.BytesIO(grid.data or b"")))
    if figure_of(cell) is not None:
        cell = drawing.drawn_picture(cell, close=False)
    return Image(cell) if is_picture(cell) else None


def _bytes_of(cell: Image | Deferred) -> int:
    return snapshot_bytes(cell) if isinstance(cell, Image) else cell.nbytes


def media_bytes(media: MediaCells) -> int:
    """Return about how much memory the snapshots hold."""
    return sum(map(_bytes_of, media.values()))


def encode_media(
    header: list[str], rows: list[list[Any]], media: MediaCells
) -> tuple[list[dict[str, Any]], dict[str, bytes], Warnings]:
    """Return the table's "media" list, the files by their keys, and each cause's first warning."""
    from sglog.values import png
    from sglog.values.pictures import files, grid

    entries, contents, captions = [], {}, []
    warnings: Warnings = {}
    shown: list[Array] = []
    for (row, column), cell in media.items():
        key = rows[row][column]
        if isinstance(cell, Image):
            rendering = files.render(cell)
            contents[key], doubts = png.encode(rendering.drawn), rendering.warnings
            if has_layers(cell):
                contents |= files.pack(cell, rendering.clean, f"{key}/")
            details = {"kind": "image", "caption": cell.caption}
            if len(shown) < _MOST_IN_GRID:
                shown.append(rendering.drawn)
                text = cell.caption or _describe_row(header, rows[row], row, media)
                captions.append(f"row {row}, {header[column]}{text and ': '}{text}")
        else:
            encoded = cell.encode()
            contents[key], doubts = encoded.data or b"", encoded.warnings
            contents |= {f"{key}.{suffix}": data for suffix, data in encoded.other_formats.items()}
            details = {"kind": cell.kind, **encoded.meta}
            if cell.kind == "html":
                rows[row][column] = encoded.value
        entries.append({"row": row, "column": column, "file": key, **details})
        for cause, doubt in doubts.items():
            warnings.setdefault(
                cause, f"has a cell in row {row} of {header[column]!r} that {doubt}"
            )
    if shown:
        contents[GRID] = png.encode(grid.lay_out(shown, captions, _GRID_SIDE))
    return entries, contents, warnings


def _describe_row(header: list[str], cells: list[Any], row: int, media: MediaCells) -> str:
    """Write out the first few cells of a row that are not media, as a picture's caption."""
    plain = (column for column in range(len(header)) if (row, column) not in media)
    return ", ".join(
        f"{header[n]}={cells[n]:.4g}" if type(cells[n]) is float else f"{header[n]}={cells[n]}"
        for n in itertools.islice(plain, 8)
    )
