"""What W&B's media objects hold, which their public members do not tell.

These are the only private parts of the client that `values` reads. The client is not imported:
whoever made one of its objects has loaded it.
"""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sglog._util import clean_text, describe_error, log
from sglog.values.foreign import wandb_type

MAX_FILE_BYTES = 2**30


def _version() -> str:
    return f"wandb {sys.modules['wandb'].__version__}"


@functools.cache
def _warn_once(cost: str) -> None:
    log.warning("sglog: %s is not built as expected, so %s.", _version(), cost)


def read_file(media: Any) -> tuple[bytes, str]:
    """Return the contents of an object's file, and its name in lower case.

    Raises ValueError if the file is elsewhere, gone or too large.
    """
    what = f"wandb.{wandb_type(media)}"
    try:
        name = str(media._path)
    except AttributeError:
        raise TypeError(f"cannot read a {what} of {_version()}; pass its data instead") from None
    if re.match(r"\w+://", name):
        raise ValueError(f"expected a {what} of data or of a local file, got one of a URL")
    try:
        if (size := Path(name).stat().st_size) > MAX_FILE_BYTES:
            raise ValueError(
                f"expected a {what} of at most 1 GiB, got {size:,} bytes; use add_file"
            )
        return Path(name).read_bytes(), Path(name).name.lower()
    except OSError as error:
        raise ValueError(f"cannot read the file of a {what}: {describe_error(error)}") from None


def caption_of(media: Any) -> str | None:
    """Return an object's caption. W&B takes any value for one, such as a label's number."""
    try:
        return None if media._caption is None else clean_text(str(media._caption)) or None
    except AttributeError:
        _warn_once("its media loses its captions")
        return None


def caption_meta(media: Any) -> dict[str, str]:
    """Return an object's caption as a record's `meta` holds it."""
    return {"caption": caption} if (caption := caption_of(media)) else {}


def layers_of(image: Any) -> tuple[dict[str, Any], dict[str, Any], dict[int, str]]:
    """Return the boxes, the masks and the class names of a `wandb.Image`."""
    try:
        classes = image._classes._class_set if image._classes else ()
        return (
            {name: layer_arguments(layer) for name, layer in (image._boxes or {}).items()},
            {name: layer_arguments(layer) for name, layer in (image._masks or {}).items()},
            {item["id"]: item["name"] for item in classes},
        )
    except AttributeError:
        _warn_once("a wandb.Image loses its boxes and masks")
        return {}, {}, {}


def layer_arguments(layer: Any) -> Mapping[str, Any]:
    """Return the dict that a `BoundingBoxes2D` or an `ImageMask` could have been made from."""
    if wandb_type(layer) == "BoundingBoxes2D":
        return {"box_data": layer._val, "class_labels": layer._class_labels}
    # Its file, since the array that it was given may have changed. One made from a file has no
    # class labels.
    labels = vars(layer).get("_val", {}).get("class_labels", {})
    return {"path": layer._path, "class_labels": labels}
