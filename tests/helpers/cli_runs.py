"""Small runs for the `sglog` command to read, and a reader of the tables that it prints."""

import re

from readers import RUN

import sglog
from sglog import EpochNumber
from sglog.format import Beat, Manifest, layout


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


def job_elsewhere():
    """Make the folder of a live job on another machine. Returns a function that makes it beat."""
    with sglog.TensorBoardLogger() as logger:
        logger.add_scalar("loss", 1)
        unclosed = (RUN / layout.MANIFEST).read_bytes()
    (RUN / layout.MANIFEST).write_bytes(unclosed)
    beat = Beat(host="node7", pid=1, machine="node7", launch=Manifest.read(RUN).last_started)
    beat.write(RUN / layout.HEARTBEAT)
    return lambda: beat.write(RUN / layout.HEARTBEAT)
