"""A tiny model, importable by the processes that Lightning starts."""

import os
import signal

import lightning
import torch

from sglog.integrations.lightning import LightningLogger


class Model(lightning.LightningModule):
    def __init__(self, lr=0.1, stop_by=None):
        super().__init__()
        self.save_hyperparameters()
        self.layer = torch.nn.Linear(2, 1)

    def forward(self, x):
        return self.layer(x)

    def training_step(self, batch, _):
        if self.global_step == 5 and self.hparams.stop_by == "error":
            raise ZeroDivisionError
        if self.global_step == 5 and self.hparams.stop_by:
            os.kill(os.getpid(), getattr(signal, self.hparams.stop_by))
        self.log("train/mark", 10.0 * self.global_rank + self.global_step)
        return self(batch).square().mean()

    def validation_step(self, batch, _):
        self.log("val/loss", self(batch).square().mean(), sync_dist=True)

    def test_step(self, batch, _):
        self.log("test/mark", 7.0, sync_dist=True)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), self.hparams.lr)

    def train_dataloader(self):
        """Four batches on each rank."""
        return torch.utils.data.DataLoader(torch.ones(8 * self.trainer.world_size, 2), batch_size=2)

    val_dataloader = test_dataloader = train_dataloader


def trainer(logger, **options):
    quiet = {"enable_progress_bar": False, "enable_model_summary": False}
    options = {"max_epochs": 2, "log_every_n_steps": 1, "accelerator": "cpu", **quiet, **options}
    return lightning.Trainer(logger=LightningLogger(logger), **options)
