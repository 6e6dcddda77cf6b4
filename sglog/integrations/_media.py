"""Lists of media, as trainers' own W&B loggers take them."""

from __future__ import annotations

import os
from typing import Any

from sglog._util import describe_value
from sglog.loggers import BaseLogger
from sglog.values import GlobalStep, is_figure, is_tensor


def numbered(key: str, items: Any) -> dict[str, Any]:
    """One item has the tag `key`, and several have `key_0`, `key_1` and so on."""
    if not isinstance(items, list | tuple):
        raise TypeError(f"{key!r}: expected a list, got {describe_value(items)}")
    if len(items) == 1:
        return {key: items[0]}
    return {f"{key}_{number}": item for number, item in enumerate(items)}


def log_picture(
    logger: BaseLogger, tag: str, image: Any, step: GlobalStep, caption: str | None = None
) -> None:
    """As with `wandb.Image`, a tensor is CHW and an array is HWC."""
    if isinstance(image, str | os.PathLike):
        from PIL import Image

        with Image.open(image) as opened:
            logger.add_image(tag, opened, global_step=step, caption=caption)
    elif is_figure(image):
        logger.add_figure(tag, image, step)
        if caption:
            logger.add_text(f"{tag} (caption)", caption, step)
    else:
        logger.add_image(tag, image, "CHW" if is_tensor(image) else "HWC", step, caption=caption)
