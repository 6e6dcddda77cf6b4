"""Logging media in the forms that the trainers' own W&B loggers take."""

from __future__ import annotations

import io
import os
from typing import Any

from sglog._util import describe_value, with_subject
from sglog.loggers import BaseLogger
from sglog.values import GlobalStep, Image, is_figure, is_tensor


def numbered(key: str, items: object) -> dict[str, Any]:
    """Give each item of a list a tag: `key` if it is alone, and else `key_0`, `key_1`, ..."""
    if not isinstance(items, list | tuple):
        raise TypeError(f"{key!r}: expected a list, got {describe_value(items)}")
    if len(items) == 1:
        return {key: items[0]}
    return {f"{key}_{number}": item for number, item in enumerate(items)}


def log_picture(
    logger: BaseLogger, tag: str, image: Any, step: GlobalStep, caption: str | None = None
) -> None:
    """Log a path, figure, PIL image, CHW tensor or HWC array, as `wandb.Image` takes them."""
    if isinstance(image, str | os.PathLike):
        import PIL.Image

        with PIL.Image.open(image) as opened:
            logger.add_image(tag, opened, global_step=step, caption=caption)
    elif is_figure(image):
        logger.add_figure(tag, image, step)
        if caption:
            logger.add_text(f"{tag} (caption)", caption, step)
    else:
        logger.add_image(tag, image, _layout(image), step, caption=caption)


def _layout(image: object) -> str:
    return "CHW" if is_tensor(image) else "HWC"


def layered_picture(tag: str, image: Any, boxes: Any, masks: Any, classes: Any) -> Image:
    """Return a picture that `log_picture` takes, with layers as `wandb.Image` takes them."""
    import PIL.Image

    try:
        if is_figure(image):
            figure, image = image, io.BytesIO()
            figure.savefig(image, format="png")
        if isinstance(image, str | os.PathLike | io.BytesIO):
            with PIL.Image.open(image) as opened:
                image = opened.copy()
        names = {item["id"]: item["name"] for item in classes} if classes else None
        return Image(image, _layout(image), boxes=boxes, masks=masks, class_names=names)
    except (TypeError, ValueError) as error:
        raise with_subject(repr(tag), error) from None
