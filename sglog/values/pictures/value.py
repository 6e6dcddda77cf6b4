"""`Image`: a picture with its boxes and masks, as a value to log."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sglog._util import clean_text, describe_error, describe_value
from sglog.values import wandb_internals
from sglog.values.foreign import is_pil_image, wandb_type
from sglog.values.layouts import CHW, doubts_about_layout
from sglog.values.pictures.boxes import Boxes, to_box_layers

if TYPE_CHECKING:
    from sglog.values.arrays import Array
    from sglog.values.payload import Warnings
    from sglog.values.types import BoxesLike, ClassNames, ImageLike, MasksLike

MAX_ELEMENTS = 2**28  # 8192 x 8192 with four channels


class Image:
    """A picture as a value: for `log`, for a list of pictures, and for a cell of a table.

    Its data is copied at once, so a loop may go on to overwrite its tensors.

    Args:
        data: A PIL image, a `wandb.Image`, or a tensor or array, as `add_image` takes it.
        data_format: The order of the dimensions, such as "CHW" or "HWC".
        value_range: The values that stand for black and for white.
        caption: Text to show with the picture.
        boxes: `Boxes`, or a dict with "boxes" and perhaps "labels" and "scores" as torchvision's
            detectors give it. Or several of those by layer name, such as "prediction" and "truth".
        masks: Class ids of shape (H, W), or one-hot planes or logits of shape (C, H, W). Or several
            of those by layer name. Negative ids are ignored, and so is 255 unless it has a name.
        class_names: The name of each class id, as a list or a dict.

    Raises:
        TypeError, ValueError: An argument is bad, such as a mask of another size than the picture.
    """

    def __init__(
        self,
        data: ImageLike | Image,
        data_format: str = CHW,
        *,
        value_range: tuple[float, float] | None = None,
        caption: str | None = None,
        boxes: Boxes | BoxesLike | None = None,
        masks: MasksLike | None = None,
        class_names: ClassNames | None = None,
    ) -> None:
        from sglog.values import arrays, pixels

        if caption is not None and not isinstance(caption, str):
            raise TypeError(f"expected caption to be a str, got {describe_value(caption)}")
        self.value_range = pixels.to_value_range(value_range)
        self.caption = clean_text(caption) if caption else None
        self.boxes: dict[str, Boxes] = {}
        """The boxes by layer. A layer that was given no name is called "boxes"."""
        self.class_names: dict[int, str] = {}
        """The name of each class id that was given one."""
        self._masks: dict[str, Array] = {}  # logits are left for a media lane to reduce
        self._mask_doubts: Warnings = {}  # found as they are reduced
        self._layout_doubts: Warnings = {}
        self.data: Array
        """The pixels, of shape (H, W, C). Like the other arrays, it is read-only."""
        if wandb_type(data) == "Image":
            data = _from_wandb(data)
        if isinstance(data, Image):
            self._layout_doubts = data._layout_doubts
            if not isinstance(data_format, str):  # most likely a step, which must not be lost
                pixels.transpose_to(data.data, data_format, "HWC")  # which explains the mistake
            self.data, self.boxes, self._masks = data.data, dict(data.boxes), data._masks
            self._mask_doubts = dict(data._mask_doubts) if masks is None else {}
            self.value_range = self.value_range or data.value_range
            self.caption, self.class_names = self.caption or data.caption, dict(data.class_names)
        elif is_pil_image(data):
            self.data = pixels.from_pil(data, MAX_ELEMENTS)  # type: ignore[arg-type]
        else:
            array = arrays.snapshot(data, MAX_ELEMENTS)
            self.data = pixels.transpose_to(array, data_format, "HWC")
            self._layout_doubts = doubts_about_layout(array.shape, data_format)
        self.data.flags.writeable = False
        if boxes is not None or masks is not None or class_names is not None:
            self._annotate(boxes, masks, class_names)

    def _annotate(self, boxes: object, masks: object, class_names: object) -> None:
        from sglog.values.pictures import layers, wandb_layers

        if class_names is not None:
            self.class_names = layers.to_class_names(class_names)
        names = dict(self.class_names)
        boxes, masks = wandb_layers.convert(boxes, masks, names, self.data.shape[:2])
        if names != self.class_names:
            self.class_names = layers.to_class_names(names)
        if boxes is not None:
            self.boxes = to_box_layers(boxes)
        if masks is not None:
            self._masks = layers.to_mask_layers(masks, self.data.shape[:2], MAX_ELEMENTS)

    @property
    def masks(self) -> dict[str, Array]:
        """The class ids by layer, each of shape (H, W). A layer without a name is called "mask"."""
        from sglog.values.pictures import layers

        for name, mask in self._masks.items():
            for cause, doubt in layers.doubts_about_mask(mask, self.class_names).items():
                self._mask_doubts.setdefault(cause, f"has a mask in the layer {name!r} {doubt}")
        self._masks = {name: layers.class_ids(mask) for name, mask in self._masks.items()}
        for mask in self._masks.values():
            mask.flags.writeable = False
        return dict(self._masks)

    def __repr__(self) -> str:
        height, width = self.data.shape[:2]
        names = list(dict.fromkeys([*self.boxes, *self._masks]))
        return f"<Image {width} x {height}{f', layers {names}' if names else ''}>"


def _from_wandb(value: Any) -> Image:
    """Return a `wandb.Image` with its caption and its layers."""
    try:
        pixels = value.image
    except OSError as error:
        raise ValueError(
            f"cannot read the file of a wandb.Image: {describe_error(error)}"
        ) from None
    if pixels is None:
        raise ValueError("expected a wandb.Image of data or of a local file, got one of a URL")
    boxes, masks, classes = wandb_internals.layers_of(value)
    image = Image(pixels, caption=wandb_internals.caption_of(value), boxes=boxes, masks=masks)
    if classes:
        from sglog.values.pictures import layers, wandb_layers

        image.class_names = wandb_layers.with_names(
            image.class_names, layers.to_class_names(classes)
        )
    return image


def is_picture(value: object) -> bool:
    """Whether a value is a picture by its type alone: an `Image`, or PIL's or W&B's."""
    return isinstance(value, Image) or is_pil_image(value) or wandb_type(value) == "Image"


def layout_doubts(image: Image) -> Warnings:
    """Return the warning that a picture's channels probably came last, if there is one."""
    return dict(image._layout_doubts)


def has_layers(image: Image) -> bool:
    """Whether a picture has boxes or masks. A layer with no boxes in it counts."""
    return bool(image.boxes or image._masks)


def mask_doubts(image: Image) -> Warnings:
    """Return the warnings about a picture's masks, which are found as those become class ids."""
    return dict(image._mask_doubts) if image.masks else {}


def snapshot_bytes(image: Image) -> int:
    """Return about how much memory a picture holds."""
    return image.data.nbytes + sum(mask.nbytes for mask in image._masks.values())
