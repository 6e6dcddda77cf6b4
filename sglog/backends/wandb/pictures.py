"""Pictures with boxes and masks, and tables with media cells, as W&B's own classes make them."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sglog.format import Record, extra_files
from sglog.values import Boxes, box_classes, box_details

if TYPE_CHECKING:
    from numpy.typing import NDArray

_IGNORED = 255  # W&B's masks hold one byte a pixel


def layered_images(record: Record, caption: str) -> Any:
    """Return a record's clean picture with its layers, or a list of those for a grid.

    Returns None if it has no layers, if they are lost, or if W&B cannot show them. The drawing
    then stands in.
    """
    if not (files := extra_files(record)) or not all(map(Path.exists, files.values())):
        return None
    import wandb

    from sglog.values.pictures import files as stored

    prefixes = stored.prefixes(files)
    if prefixes == [""]:
        return _layered_image(files, "", caption)
    if not 0 < len(prefixes) <= wandb.Image.MAX_ITEMS:
        return None
    own = record.meta.get("captions", [None] * len(prefixes))
    images = [
        _layered_image(files, prefix, f"{text} ({caption})" if text else caption)
        for prefix, text in zip(prefixes, own, strict=True)
    ]
    if any(image is None for image in images) or len({image.image.size for image in images}) > 1:
        return None  # W&B's lists have one size
    return images


def _layered_image(files: Mapping[str, Path], prefix: str, caption: str | None) -> Any:
    import wandb

    from sglog.values.pictures import files as stored

    boxes, masks, names, _ = stored.unpack_layers(lambda key: files[key].read_bytes(), prefix)
    if any(mask.max() > _IGNORED for mask in masks.values()):
        return None
    return wandb.Image(
        str(files[prefix + stored.CLEAN]),
        caption=caption,
        boxes={layer: _box_layer(item, names) for layer, item in boxes.items()},
        masks={layer: _mask_layer(item, names) for layer, item in masks.items()},
    )


def _box_layer(boxes: Boxes, names: Mapping[int, str]) -> dict[str, Any]:
    # W&B wants a class for each box, and in a table, at least one class for each picture.
    (unlabelled,) = box_classes(Boxes([0, 0, 0, 0], ["object"]), names) or []
    classes = box_classes(boxes, names) or [unlabelled] * len(boxes)
    scores = [math.nan] * len(boxes) if boxes.scores is None else boxes.scores.tolist()
    data = []
    described = zip(boxes.xyxy.tolist(), classes, scores, box_details(boxes), strict=True)
    for corners, (class_id, _), score, details in described:
        if all(map(math.isfinite, corners)):
            position = dict(zip(("minX", "minY", "maxX", "maxY"), corners, strict=True))
            box = {"position": position, "domain": "pixel", "class_id": class_id}
            if math.isfinite(score):
                box["scores"] = details.get("scores", {"score": score})
            if "caption" in details:
                box["box_caption"] = details["caption"]
            data.append(box)
    return {"box_data": data, "class_labels": {**names, **dict(classes)} or dict([unlabelled])}


def _mask_layer(mask: NDArray[Any], names: Mapping[int, str]) -> dict[str, Any]:
    import numpy as np

    ids = np.where(mask < 0, _IGNORED, mask).astype(np.uint8) if mask.min() < 0 else mask
    present = np.flatnonzero(np.bincount(ids.ravel())).tolist()
    unnamed = {n: "ignored" if n == _IGNORED else str(n) for n in present if n not in names}
    return {"mask_data": ids, "class_labels": {**names, **unnamed}}


def web_page(source: str, inject: bool = True) -> Any:
    """Return a `wandb.Html`. With `inject`, it gets W&B's style sheet, as it does by default."""
    import wandb

    source = source.encode("ascii", "xmlcharrefreplace").decode()  # wandb writes it in any locale
    return wandb.Html(source, inject=inject, data_is_not_path=True)


def table(record: Record, path: Path) -> Any:
    """Return the table in the file `path`, with one of W&B's objects in each media cell."""
    import wandb

    contents, files = json.loads(path.read_bytes()), extra_files(record)
    columns, rows = contents["columns"], contents["rows"]
    if "media" in contents:
        for entry in contents["media"]:
            rows[entry["row"]][entry["column"]] = _cell(entry, files)
        try:  # W&B's pages tell a column of media by its type, which mixed types would erase
            return wandb.Table(columns=columns, data=rows)
        except TypeError:
            pass
    return wandb.Table(columns=columns, data=rows, allow_mixed_types=True)


def _cell(entry: Mapping[str, Any], files: Mapping[str, Path]) -> Any:
    import wandb

    from sglog.values.pictures import files as stored

    key = entry["file"]
    if entry["kind"] == "audio":
        return wandb.Audio(str(files[key]), entry["sample_rate"], entry.get("caption"))
    if entry["kind"] == "video":
        format_: Any = "mp4" if f"{key}.mp4" in files else "gif"
        path = files.get(f"{key}.mp4", files[key])
        return wandb.Video(str(path), entry.get("caption"), format=format_)
    if entry["kind"] == "html":
        return web_page(files[key].read_text("utf-8"))
    if entry["kind"] != "image":  # of a later release
        return key
    has_layers = f"{key}/{stored.LAYERS}" in files
    layered = _layered_image(files, f"{key}/", entry["caption"]) if has_layers else None
    return wandb.Image(str(files[key]), caption=entry["caption"]) if layered is None else layered
