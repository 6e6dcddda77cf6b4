"""Train a small segmenter on generated shapes, and log the pictures and charts that judge it."""

from __future__ import annotations

import argparse
import importlib.util
import shlex

import torch
from torch import Tensor, nn
from torch.nn import functional

import sglog

CLASSES = ["background", "circle", "square", "triangle"]
SIDE = 32
SHOWN = 4  # of the validation pictures
ZOOM = 8  # so that their labels fit


def make_shapes(count: int) -> tuple[Tensor, Tensor]:
    """Return pictures (N, 3, H, W) that each have one shape, and their masks (N, H, W)."""
    classes = torch.randint(1, len(CLASSES), (count, 1, 1))
    radius = 5 + 4 * torch.rand(count, 1, 1)
    centre = 9 + (SIDE - 19) * torch.rand(2, count, 1, 1)
    x, y = torch.arange(SIDE) - centre[0], torch.arange(SIDE)[:, None] - centre[1]
    inside = (classes == 1) & (x**2 + y**2 < radius**2)
    inside |= (classes == 2) & (torch.maximum(x.abs(), y.abs()) < 0.85 * radius)
    inside |= (classes == 3) & (2 * x.abs() < y + radius) & (y < radius)
    colour = 0.3 + 0.5 * torch.rand(count, 3, 1, 1)
    return inside[:, None] * colour + 0.2 * torch.rand(count, 3, SIDE, SIDE), inside * classes


def block(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class Segmenter(nn.Module):
    """Fine features find the edges, and coarse ones tell the shapes apart."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = block(3, 8)
        self.coarse = nn.Sequential(block(8, 16, 2), block(16, 32, 2), block(32, 16, dilation=2))
        self.head = nn.Conv2d(8 + 16, len(CLASSES), 1)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits (N, C, H, W), and a vector (N, 16) for each picture."""
        fine = self.fine(images)
        coarse = self.coarse(fine)
        both = torch.cat([fine, functional.interpolate(coarse, scale_factor=4)], 1)
        return self.head(both), coarse.mean((2, 3))


def boxes_around(mask: Tensor, probabilities: Tensor | None = None) -> sglog.Boxes:
    """Return a box around each class of a mask, scored by its pixels' mean probability."""
    labels = [label for label in mask.unique().tolist() if label]
    pixels = [(mask == label).nonzero().flip(1) for label in labels]
    xyxy = [torch.cat([xy.amin(0), xy.amax(0) + 1]) for xy in pixels]
    if probabilities is None:
        return sglog.Boxes(xyxy, labels)
    return sglog.Boxes(xyxy, labels, [probabilities[k][mask == k].mean() for k in labels])


def enlarged(pictures: Tensor) -> Tensor:
    return pictures.repeat_interleave(ZOOM, -1).repeat_interleave(ZOOM, -2)


def log_pictures(
    logger: sglog.BaseLogger,
    images: Tensor,
    logits: Tensor,
    masks: Tensor,
    epoch: sglog.EpochNumber,
) -> None:
    images, logits, masks = (enlarged(batch[:SHOWN]) for batch in (images, logits, masks))
    probabilities, predicted = logits.softmax(1), logits.argmax(1)
    names = [CLASSES[number] for number in masks.amax((1, 2))]
    logger.add_images("valid/inputs", images, global_step=epoch, captions=names)
    logger.add_image(
        "valid/boxes",
        images[0],
        global_step=epoch,
        boxes={
            "prediction": boxes_around(predicted[0], probabilities[0]),
            "truth": boxes_around(masks[0]),
        },
        class_names=CLASSES,
    )
    layers = {"prediction": predicted[0], "truth": masks[0]}
    logger.add_image("valid/masks", images[0], global_step=epoch, masks=layers, class_names=CLASSES)
    rows = [
        {
            "prediction": sglog.Image(image, masks=guess, class_names=CLASSES),
            "shape": name,
            "wrong pixels": (guess != mask).sum() // ZOOM**2,
        }
        for image, guess, mask, name in zip(images, predicted, masks, names, strict=True)
    ]
    logger.add_table("valid/examples", rows, epoch)


def log_charts(
    logger: sglog.BaseLogger, logits: Tensor, masks: Tensor, epoch: sglog.EpochNumber
) -> None:
    logger.add_confusion_matrix("valid/confusion", masks, logits, epoch, class_names=CLASSES)
    probabilities = logits.softmax(1)
    for number, name in enumerate(CLASSES[1:], 1):
        logger.add_pr_curve(f"valid/pr/{name}", masks == number, probabilities[:, number], epoch)
    predicted = logits.argmax(1)
    iou = {
        name: ((masks == k) & (predicted == k)).sum() / ((masks == k) | (predicted == k)).sum()
        for k, name in enumerate(CLASSES)
    }
    logger.add_scalars({"valid/iou": iou}, epoch)
    if importlib.util.find_spec("plotly"):
        from plotly.graph_objects import Bar, Figure

        bars = Bar(x=CLASSES, y=[float(value) for value in iou.values()])
        logger.add_figure("valid/iou_by_class", Figure(bars), epoch)


def log_relief(
    logger: sglog.BaseLogger, image: Tensor, logits: Tensor, epoch: sglog.EpochNumber
) -> None:
    """Log one picture as a surface that is as high as the model is sure of a shape."""
    rows, columns = torch.meshgrid(torch.arange(SIDE), torch.arange(SIDE), indexing="ij")
    height = 6 * (1 - logits.softmax(0)[0])
    vertices = torch.stack([columns, -rows, height], -1).flatten(0, 1)
    colors = image.flatten(1).T
    corner = (rows * SIDE + columns)[:-1, :-1].reshape(-1, 1)
    faces = (corner + torch.tensor([0, SIDE, 1, 1, SIDE, SIDE + 1])).reshape(-1, 3)
    logger.add_mesh("valid/relief", vertices, epoch, colors=colors, faces=faces)
    logger.add_mesh("valid/points", vertices, epoch, colors=colors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logger", default="tensorboard", help="a key, such as wandb or trackio")
    parser.add_argument("--epochs", type=int, default=5)
    arguments = parser.parse_args()

    torch.manual_seed(0)
    torch.set_num_threads(1)  # the model is too small to gain from more
    model = Segmenter()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    valid_images, valid_masks = make_shapes(200)
    names = {"project_name": "sglog-examples", "experiment_name": "shapes"}
    with sglog.create_logger(arguments.logger, **names) as logger:
        for epoch in map(sglog.EpochNumber, range(arguments.epochs)):
            model.train()
            for _ in range(60):
                images, masks = make_shapes(32)
                loss = functional.cross_entropy(model(images)[0], masks)
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                logger.add_scalar("train/loss", loss)

            with torch.no_grad():
                logits, features = model.eval()(valid_images)
            log_pictures(logger, valid_images, logits, valid_masks, epoch)
            log_charts(logger, logits, valid_masks, epoch)
            log_relief(logger, valid_images[0], logits[0], epoch)
            shapes = [CLASSES[number] for number in valid_masks.amax((1, 2))]
            logger.add_embedding(
                "valid/features", features, epoch, metadata=shapes, images=valid_images
            )
            accuracy = (logits.argmax(1) == valid_masks).float().mean()
            print(f"epoch {epoch.get_value()}: {accuracy:.1%} of the pixels are right")
    print(f"See the run with: tensorboard --logdir {shlex.quote(logger.local_dir())}")


if __name__ == "__main__":
    main()
