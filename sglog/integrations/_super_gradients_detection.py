"""A SuperGradients callback that logs validation pictures with predicted and true boxes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from sglog._util import read_option, whole_number
from sglog.integrations._extras import needs_extra
from sglog.integrations.base import Integration
from sglog.values import Boxes, EpochNumber, Image, to_tag

with needs_extra("super-gradients"):
    import torch
    from super_gradients.common.registry import register_callback
    from super_gradients.training.utils.callbacks import Callback, PhaseContext


class DetectionPredictionLogger(Callback):
    """Logs the first validation pictures of an epoch, with the layers "prediction" and "truth".

    Add it to `phase_callbacks`, as an object or by its name. It works with every sglog logger.

    Args:
        class_names: The name of each class id. By default the validation set's `classes`, if any.
        max_images: How many pictures to log an epoch, as `<tag>/0`, `<tag>/1` and so on.
        post_prediction_callback: Turns the model's output into rows of x1, y1, x2, y2, score and
            class for each picture. By default that of the validation's `DetectionMetrics`.
        min_score: Predictions below this confidence are left out.
        reverse_channels: Whether the pictures are BGR, as SuperGradients' own data sets give them.
        freq: Log every so many epochs.
        tag: The beginning of the pictures' tags.

    Raises:
        TypeError, ValueError: An argument is bad. When training begins, also if the Trainer's
            logger is not sglog's, and at the first validation if there is no
            `post_prediction_callback` to be found.
    """

    def __init__(
        self,
        class_names: Sequence[str] | None = None,
        *,
        max_images: int = 8,
        post_prediction_callback: Callable[..., Any] | None = None,
        min_score: float = 0.25,
        reverse_channels: bool = True,
        freq: int = 1,
        tag: str = "valid/predictions",
    ) -> None:
        super().__init__()
        self._class_names, self._decode = class_names, post_prediction_callback
        self._max_images = read_option("max_images", whole_number(1), max_images)
        self._freq = read_option("freq", whole_number(1), freq)
        self._min_score, self._reverse_channels = float(min_score), reverse_channels
        self._tag = to_tag(tag)
        self._images: list[Image] = []
        self._is_due = False

    def on_training_start(self, context: PhaseContext) -> None:
        """Check that the Trainer logs through sglog."""
        if not context.ddp_silent_mode and not isinstance(context.sg_logger, Integration):
            raise TypeError(
                "DetectionPredictionLogger needs sg_logger to be 'sglog' or a "
                f"SuperGradientsLogger, got {type(context.sg_logger).__name__}"
            )

    def on_validation_loader_start(self, context: PhaseContext) -> None:
        """Begin to collect pictures, on the main rank and if this epoch is to be logged."""
        self._is_due = not context.ddp_silent_mode and context.epoch % self._freq == 0

    def on_validation_batch_end(self, context: PhaseContext) -> None:
        """Take this batch's pictures, until there are `max_images`."""
        if not self._is_due or (wanted := self._max_images - len(self._images)) <= 0:
            return
        decode = self._decode or _decoder_of_metrics(context)
        predictions = decode(context.preds, device=context.device)
        inputs, targets = context.inputs[:wanted], context.target
        names, value_range = self._class_names, _value_range(inputs)
        if names is None:  # only SuperGradients' own data sets are sure to have them
            names = getattr(context.valid_loader.dataset, "classes", None)
        for number, picture in enumerate(inputs):
            layers = {
                "prediction": self._predicted(predictions[number]),
                "truth": _true(targets[targets[:, 0] == number]),
            }
            is_bgr = self._reverse_channels and len(picture) == 3
            pixels = picture.flip(0) if is_bgr else picture
            self._images.append(
                Image(pixels, value_range=value_range, boxes=layers, class_names=names)
            )

    def on_validation_loader_end(self, context: PhaseContext) -> None:
        """Log the pictures at this epoch."""
        images, self._images, self._is_due = self._images, [], False
        if images:
            tagged = {f"{self._tag}/{number}": image for number, image in enumerate(images)}
            context.sg_logger.logger.log(tagged, EpochNumber(context.epoch))

    def _predicted(self, rows: torch.Tensor | None) -> Boxes:
        if rows is None:
            return Boxes([], [], [])
        rows = rows[rows[:, 4] >= self._min_score]
        return Boxes(rows[:, :4], rows[:, 5], rows[:, 4])


def _true(rows: torch.Tensor) -> Boxes:
    """Convert targets: each row has a picture's number, a class, and cx, cy, w and h in pixels."""
    centres, halves = rows[:, 2:4], rows[:, 4:6] / 2
    return Boxes(torch.cat([centres - halves, centres + halves], 1), rows[:, 1])


def _decoder_of_metrics(context: PhaseContext) -> Any:
    for metric in context.metrics_compute_fn.values():
        if decode := getattr(metric, "post_prediction_callback", None):
            return decode
    raise ValueError(
        "DetectionPredictionLogger needs post_prediction_callback: no validation metric has one"
    )


def _value_range(inputs: torch.Tensor) -> tuple[float, float] | None:
    """Return the range of a batch: recipes give 0 to 1, 0 to 255, or standardised values."""
    low, high = float(inputs.min()), float(inputs.max())
    if low >= 0 and high <= 255:
        return (0, 1) if high <= 1 else (0, 255)
    return (low, high) if 0 < high - low < float("inf") else None


register_callback("DetectionPredictionLogger")(DetectionPredictionLogger)
