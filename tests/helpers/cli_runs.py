"""Small runs for the `sglog` command to read, and a reader of the tables that it prints."""

import re

import sglog
from sglog import EpochNumber


def cells(text):
    return [re.split(r"  +", line.strip()) for line in text.splitlines()]


def rows(text):
    """The rows of `sglog ls`, each as its cells by title."""
    titles, *lines = cells(text)
    return [dict(zip(titles, line, strict=True)) for line in lines if len(line) > 1]


def without_times(text):
    """The cells of `sglog ls`, but for STARTED and LOGGED."""
    return [[*line[:3], *line[5:]] for line in cells(text)]


def train(name, lr, accuracies, **options):
    with sglog.TensorBoardLogger(experiment_name=name, **options) as logger:
        logger.add_config("hp", {"optimizer": {"lr": lr}, "seed": 1})
        for epoch, accuracy in enumerate(accuracies):
            logger.add_scalar("valid/accuracy", accuracy, EpochNumber(epoch))
