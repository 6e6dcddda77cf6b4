"""Pictures as values, with boxes and masks in named layers.

`value` and `boxes` have the public classes, and `layers` checks what they are given, after
`wandb_layers` has converted W&B's forms. On a media lane, `drawing` paints the layers, `grid` lays
out several pictures, and `files` stores the data.
This package's own names load neither numpy nor Pillow until they are used.
"""

from sglog.values.pictures.boxes import Boxes, box_classes, box_details
from sglog.values.pictures.value import Image, is_picture

__all__ = ["Boxes", "Image", "box_classes", "box_details", "is_picture"]
