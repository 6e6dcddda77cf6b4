"""Small runs for the `sglog` command to read, and a reader of the tables that it prints."""

import re

import sglog
from sglog import EpochNumber


def cells(text):
    return [re.split(r"  +", line.strip()) for line in text.splitlines()]


def train(name, lr, accuracies, **options):
    with sglog.TensorBoardLogger(experiment_name=name, **options) as logger:
        logger.add_config("hp", {"optimizer": {"lr": lr}, "seed": 1})
        for epoch, accuracy in enumerate(accuracies):
            logger.add_scalar("valid/accuracy", accuracy, EpochNumber(epoch))
