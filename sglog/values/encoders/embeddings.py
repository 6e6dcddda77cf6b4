"""The embedding kind: vectors and their metadata in an .npz file, and the projector's files."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import orjson
from PIL import Image

from sglog._util import clean_text, describe_value
from sglog.values import pixels, png
from sglog.values.archive import pack_archive
from sglog.values.arrays import Array, snapshot
from sglog.values.encoders import images as image_encoder
from sglog.values.foreign import is_data_frame, is_pil_image
from sglog.values.frames import frame_columns
from sglog.values.json_converter import JsonConverter
from sglog.values.payload import Deferred, Encoded
from sglog.values.plain import to_python

MAX_VECTORS = 100_000  # the projector shows no more
MAX_ELEMENTS = 2**25
MAX_METADATA_COLUMNS = 50
_SPRITE_SIDE, _THUMBNAIL_SIDE = 8192, 128  # the first is the projector's limit
_NUMBERS_A_CHUNK = 100_000

Columns = dict[str, list[Any]]


def embedding_payload(vectors: object, metadata: object = None, images: object = None) -> Deferred:
    """Snapshot N vectors, with a label or columns and a picture for each, for another thread."""
    array = snapshot(vectors, MAX_ELEMENTS)
    if array.ndim != 2 or not array.size:
        raise ValueError(f"expected vectors of shape (N, D), neither 0, got {array.shape}")
    if len(array) > MAX_VECTORS:
        raise ValueError(f"expected at most {MAX_VECTORS:,} vectors, got {len(array):,}")
    columns = None if metadata is None else _to_columns(metadata, len(array))
    batch = None if images is None else _to_batch(images, len(array))
    nbytes = array.nbytes + 64 * len(array) * len(columns or ())
    nbytes += 0 if batch is None else batch.nbytes
    return Deferred("embedding", lambda: _encode(array, columns, batch), nbytes)


def _to_columns(metadata: Any, count: int) -> Columns:
    """Return the columns of a list of labels or of dicts, a dict of columns or a DataFrame."""
    if is_data_frame(metadata):
        metadata = frame_columns(metadata)
    elif not isinstance(metadata, Mapping):
        rows = _to_list(metadata, "metadata", count)
        if all(isinstance(row, Mapping) for row in rows):
            keys = dict.fromkeys(key for row in rows for key in row)
            metadata = {key: [row.get(key) for row in rows] for key in keys}
        elif any(isinstance(row, list | tuple) for row in rows):
            raise ValueError("expected names for the columns of metadata; pass a dict of columns")
        else:
            metadata = {"label": rows}
    names = [clean_text(str(name)) for name in metadata]
    if not 0 < len(names) <= MAX_METADATA_COLUMNS or len(set(names)) < len(names):
        raise ValueError(
            f"expected 1 to {MAX_METADATA_COLUMNS} columns of metadata with distinct names, "
            f"got {len(names)}: {names[:8]}"
        )
    cells = [_to_list(metadata[key], f"metadata[{key!r}]", count) for key in metadata]
    converted = JsonConverter(2 * MAX_VECTORS * MAX_METADATA_COLUMNS).convert(cells)
    return dict(zip(names, converted, strict=True))


def _to_list(items: Any, name: str, count: int) -> list[Any]:
    if isinstance(items, str | bytes | set) or not isinstance(items, Iterable):
        raise TypeError(f"expected {name} to be a list, got {describe_value(items)}")
    listed = to_python(items)
    listed = [item for _, item in zip(range(count + 1), listed, strict=False)]
    if len(listed) != count:
        found = "more" if len(listed) > count else f"{len(listed):,}"
        raise ValueError(f"expected {name} for each of {count:,} vectors, got {found}")
    return listed


def _to_batch(images: Any, count: int) -> Array:
    limit, layout = image_encoder.MAX_ELEMENTS, "NCHW"
    if isinstance(images, list | tuple) and images and all(map(is_pil_image, images)):
        images, layout = pixels.from_pil_list(images, limit), "NHWC"
    batch = pixels.transpose_to(snapshot(images, limit), layout, "NHWC")
    if len(batch) != count:
        raise ValueError(f"expected an image for each of {count:,} vectors, got {len(batch):,}")
    return batch


def _encode(vectors: Array, columns: Columns | None, images: Array | None) -> Encoded:
    with np.errstate(over="ignore"):
        shown = np.ascontiguousarray(vectors, np.float32)
    warnings = {}
    if non_finite := np.count_nonzero(~np.isfinite(shown)):
        shown = np.nan_to_num(shown, nan=0, posinf=0, neginf=0)
        warnings["NaN"] = (
            f"has {non_finite:,} numbers that are not finite, which the projector shows as 0"
        )
    meta: dict[str, Any] = {"vectors": len(vectors), "dimensions": vectors.shape[1]}
    files = {"vectors.tsv": _vectors_tsv(shown)}
    if columns:
        files["metadata.tsv"] = _metadata_tsv(columns)
    if images is not None:
        levels, range_warnings = pixels.to_uint8(images, None)
        if range_warnings:
            warnings["range"] = "has images outside the usual range, which are rescaled"
        files["sprite.png"], meta["thumbnail"] = _sprite(levels)
    data = pack_archive({"vectors": vectors, "metadata": columns})
    return Encoded("embedding", None, data, ".npz", meta=meta, warnings=warnings, extra_files=files)


def _vectors_tsv(vectors: Array) -> bytes:
    # In chunks, because orjson lets no other thread run until it returns.
    size = 1 + _NUMBERS_A_CHUNK // vectors.shape[1]
    chunks = (vectors[start : start + size] for start in range(0, len(vectors), size))
    texts = (orjson.dumps(chunk, option=orjson.OPT_SERIALIZE_NUMPY)[2:-2] for chunk in chunks)
    return b"".join(text.replace(b"],[", b"\n").replace(b",", b"\t") + b"\n" for text in texts)


def _metadata_tsv(columns: Columns) -> bytes:
    """Write the projector's table, which has no quoting, and a header only with two columns."""

    def cell(value: object) -> str:
        text = value if isinstance(value, str) else "" if value is None else json.dumps(value)
        # The projector skips a blank line, which would shift all later labels.
        return re.sub(r"[\t\r\n]", " ", text) if text.strip("\ufeff").strip() else "(blank)"

    rows = [*([columns] if len(columns) > 1 else []), *zip(*columns.values(), strict=True)]
    return "".join("\t".join(map(cell, row)) + "\n" for row in rows).encode()


def _sprite(images: Array) -> tuple[bytes, int]:
    """Return a square sheet of square thumbnails, as the projector needs it, and their side."""
    count, height, width, channels = images.shape
    columns = math.ceil(math.sqrt(count))
    side = min(max(height, width), _THUMBNAIL_SIDE, _SPRITE_SIDE // columns)
    sheet = np.zeros((columns * side, columns * side, channels), np.uint8)
    for number, image in enumerate(images):
        if max(height, width) > side:
            smaller = Image.fromarray(image[..., 0] if channels == 1 else image)
            smaller.thumbnail((side, side))
            image = np.atleast_3d(np.asarray(smaller))
        top = number // columns * side + (side - image.shape[0]) // 2
        left = number % columns * side + (side - image.shape[1]) // 2
        sheet[top : top + image.shape[0], left : left + image.shape[1]] = image
    return png.encode(sheet), side
