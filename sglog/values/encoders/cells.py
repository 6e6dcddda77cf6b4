"""Pictures and sounds in the cells of a table.

Each becomes a further file of the table's record, and its cell holds that file's key as text. The
table's JSON lists them under "media", so a reader that knows no media cells still has a table.
"""

from __future__ import annotations

import io
import itertools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from sglog._util import with_subject
from sglog.values.foreign import is_figure
from sglog.values.payload import Deferred, Encoded, Warnings
from sglog.values.pictures.value import Image, has_layers, is_picture, snapshot_bytes

if TYPE_CHECKING:
    from sglog.values.arrays import Array

MAX_MEDIA_CELLS = 5000
MAX_MEDIA_BYTES = 2**30
GRID = "grid.png"
"""The key of the file that shows a table's first pictures, for a viewer without media cells."""
_MOST_IN_GRID, _GRID_SIDE = 64, 4096
_PLAIN_TYPES = {int, float, str, bool, type(None), list}

MediaCells = dict[tuple[int, int], Image | Deferred]
"""The snapshot of each picture and sound, by its row and column."""


def take_media(header: list[str], rows: list[list[Any]]) -> MediaCells:
    """Snapshot the media in a table's rows, and put the key of its file in the place of each."""
    media: MediaCells = {}
    if set(map(type, itertools.chain.from_iterable(rows))) <= _PLAIN_TYPES:
        return media
    size = 0
    for number, row in enumerate(rows):
        for column, cell in enumerate(row):
            try:
                taken = None if type(cell) in _PLAIN_TYPES else _snapshot(cell)
            except (TypeError, ValueError) as error:
                raise with_subject(f"row {number} of {header[column]!r}", error) from None
            if taken is None:
                continue
            media[number, column], size = taken, size + _bytes_of(taken)
            row[column] = f"row{number}-col{column}.{'png' if isinstance(taken, Image) else 'wav'}"
            if len(media) > MAX_MEDIA_CELLS or size > MAX_MEDIA_BYTES:
                raise ValueError(
                    f"expected at most {MAX_MEDIA_CELLS:,} pictures and sounds in a table, "
                    f"of {MAX_MEDIA_BYTES // 2**30} GiB in all, got more"
                )
    return media


def _snapshot(cell: Any) -> Image | Deferred | None:
    if isinstance(cell, Mapping) and "array" in cell and "sampling_rate" in cell:
        from sglog.values.encoders.audio import audio_payload

        return audio_payload(cell["array"], cell["sampling_rate"])
    if is_figure(cell):
        import PIL.Image

        from sglog.values.encoders.figures import figure_payload

        drawn = figure_payload(cell, close=False)
        assert isinstance(drawn, Encoded)
        cell = PIL.Image.open(io.BytesIO(drawn.data or b""))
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
            sound = cell.encode()
            contents[key], doubts = sound.data or b"", sound.warnings
            details = {"kind": "audio", **sound.meta}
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
