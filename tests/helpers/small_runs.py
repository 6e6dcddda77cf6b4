"""Small runs that the tests of several files begin with."""

from pathlib import Path

import numpy as np
import torch

import sglog
from sglog import EpochNumber


def finished_run(key="tensorboard", **options):
    with sglog.create_logger(key, project_name="vision", **options) as logger:
        logger.add_config("c", {"lr": 0.1})
        for epoch in range(3):
            logger.add_scalar("loss", 1 / (epoch + 3), sglog.EpochNumber(epoch))
        logger.add_image("image", np.eye(4))
        logger.add_text("note", "<b>")
        logger.add_checkpoint("ckpt_latest", {"epoch": 2})


def launch(value, **options):
    with sglog.TensorBoardLogger(**options) as logger:
        logger.add_scalar("x", value)
        logger.add_image("image", np.full((2, 2), value))


def from_file(content, name="logger.yaml"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with sglog.create_logger(sglog.load_config(name)) as logger:
        return logger


def callback_loop(callback, epochs=2):
    model = torch.nn.Linear(2, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    callback.on_stage_start(model)
    for epoch in range(epochs):
        for step in range(3 * epoch, 3 * epoch + 3):
            model(torch.ones(2)).sum().backward()
            optimizer.step()
            callback.on_batch_end("train", {"loss": torch.tensor(step / 2), "f1": 1}, step)
        callback.on_loader_end("train", {"loss": epoch + 10, "f1": 1}, epoch)
        callback.on_loader_end("valid", {"loss": epoch + 20, "f1": 1}, epoch)
        callback.on_epoch_end({"lr": 0.5}, epoch)
    callback.on_stage_end()
    return optimizer


WHITE = np.ones((3, 2, 2))


def four_epochs(**options):
    with sglog.TensorBoardLogger(**options) as logger:
        logger.add_config("hp", {"lr": 0.1, "seed": 2**70})
        for epoch, accuracy in enumerate([0.1, 0.7, 0.7, 0.3]):
            logger.add_scalars({"accuracy": accuracy, "loss": 1 - accuracy}, EpochNumber(epoch))
            logger.add_scalar("batch_loss", epoch, epoch)
            logger.add_image("samples", WHITE * epoch / 3, global_step=epoch)
        logger.add_checkpoint("last", {"w": torch.ones(2)}, EpochNumber(3))
