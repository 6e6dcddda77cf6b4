"""Train a small CNN on scikit-learn's handwritten digits, and log every kind of value."""

from __future__ import annotations

import argparse
import shlex
import sys
from typing import Any

import torch
from sklearn.datasets import load_digits
from torch import nn
from trainer import Settings, Split, Trainer, enlarged

import sglog

DEFAULTS = {
    "project_name": "sglog-examples",
    "experiment_name": "digits",
    "monitor_system": True,
    "keep_last": 2,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logger", metavar="KEY", help="tensorboard (the default) or wandb")
    parser.add_argument("--config", metavar="FILE", help="the logger's options, in YAML or JSON")
    parser.add_argument("--storage", metavar="WHERE", help="s3://bucket/prefix, or a folder")
    parser.add_argument("--resume", action="store_true", default=None, help="continue the run")
    parser.add_argument("--epochs", type=int, default=Settings.epochs)
    return parser.parse_args()


def make_logger(arguments: argparse.Namespace) -> sglog.BaseLogger:
    flags: dict[str, Any] = {
        "logger": arguments.logger,
        "storage_location": arguments.storage,
        "resumed": arguments.resume,
    }
    overrides = {name: value for name, value in flags.items() if value is not None}
    try:
        config = sglog.load_config(arguments.config) if arguments.config else DEFAULTS
        return sglog.create_logger(config, **overrides)
    except (OSError, TypeError, ValueError, sglog.LoggerError) as error:
        sys.exit(f"error: {error}")


def load_splits() -> tuple[Split, Split]:
    digits = load_digits()
    images = torch.tensor(digits.images, dtype=torch.float32)[:, None] / 16
    labels = torch.tensor(digits.target)
    held_out = torch.arange(len(labels)) % 5 == 0
    return (images[~held_out], labels[~held_out]), (images[held_out], labels[held_out])


def make_model() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(32 * 4 * 4, 10),
    )


def describe_data(logger: sglog.BaseLogger, train: Split) -> None:
    images, labels = train
    means = enlarged(torch.stack([images[labels == digit].mean(0) for digit in range(10)]))
    logger.add_text("data/about", f"{len(images)} training images of 8 x 8 pixels, 0 <= x <= 1")
    logger.add_image("data/first", enlarged(images[:1])[0], caption=f"a {labels[0]}")
    logger.add_video("data/mean_digits", means, fps=2)
    seconds = torch.arange(1600) / 8000
    semitones = labels[:10, None]  # the first ten labels, as a tune
    tune = 0.5 * torch.sin(2 * torch.pi * 440 * 2 ** (semitones / 12) * seconds)
    logger.add_audio("data/labels", tune.flatten(), sample_rate=8000)
    logger.add("data/pixels", images)
    logger.add_file(__file__)


def main() -> None:
    arguments = parse_arguments()
    settings = Settings(epochs=arguments.epochs)
    torch.manual_seed(settings.seed)
    train, valid = load_splits()
    with make_logger(arguments) as logger:
        trainer = Trainer(make_model(), settings, logger)
        if logger.resumed:
            trainer.resume()
        if trainer.epoch == 0:
            describe_data(logger, train)
        trainer.fit(train, valid)
    print(f"The run is in {logger.local_dir()}")
    print(f"View it with: tensorboard --logdir {shlex.quote(logger.local_dir())}")


if __name__ == "__main__":
    main()
