"""A small trainer. It is handed a logger, and knows nothing of it but `BaseLogger`."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from sglog import BaseLogger, EpochNumber, GlobalBatchStepNumber

Split = tuple[Tensor, Tensor]  # images and labels


@dataclass(frozen=True)
class Settings:
    epochs: int = 12
    batch_size: int = 32
    learning_rate: float = 3e-3
    seed: int = 0


class Trainer:
    def __init__(self, model: nn.Module, settings: Settings, logger: BaseLogger) -> None:
        self.model, self.settings, self.logger = model, settings, logger
        self.optimizer = torch.optim.Adam(model.parameters(), settings.learning_rate)
        self.epoch = self.batch = 0

    def resume(self) -> None:
        try:
            state = torch.load(self.logger.download_remote_ckpt(), weights_only=True)
        except FileNotFoundError:
            print("There is no checkpoint yet: starting from the beginning.")
            return
        self.model.load_state_dict(state["model"])
        self.optimizer.load_state_dict(state["optimizer"])
        self.epoch, self.batch = state["epoch"], state["batch"]
        print(f"Resuming at epoch {self.epoch}.")

    def fit(self, train: Split, valid: Split) -> None:
        self.logger.add_config("hyper_params", self.settings)
        self.logger.add_model_graph("model", self.model, train[0][:1])
        while self.epoch < self.settings.epochs:
            self._train_epoch(*train)
            self._validate(*valid)
            self.epoch += 1
            self._save()
            self.logger.upload()

    def _train_epoch(self, images: Tensor, labels: Tensor) -> None:
        self.model.train()
        shuffle = torch.Generator().manual_seed(self.settings.seed + self.epoch)
        for rows in torch.randperm(len(images), generator=shuffle).split(self.settings.batch_size):
            loss = nn.functional.cross_entropy(self.model(images[rows]), labels[rows])
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
            self.logger.add_scalar("train/loss", loss, GlobalBatchStepNumber(self.batch))
            self.batch += 1

    @torch.no_grad()
    def _validate(self, images: Tensor, labels: Tensor) -> None:
        logger, epoch = self.logger, EpochNumber(self.epoch)
        logits = self.model.eval()(images)
        losses = nn.functional.cross_entropy(logits, labels, reduction="none")
        guesses = logits.argmax(1)
        accuracy = (guesses == labels).float().mean()
        print(f"epoch {self.epoch:2d}  loss {losses.mean():.3f}  accuracy {accuracy:.1%}")

        logger.add_scalars({"valid": {"loss": losses.mean(), "accuracy": accuracy}}, epoch)
        logger.log({"weights": dict(self.model.named_parameters())}, epoch)
        logger.add_histogram("valid/confidence", logits.softmax(1).amax(1), global_step=epoch)
        hardest = losses.topk(16).indices
        logger.add_images("valid/hardest", enlarged(images[hardest]), global_step=epoch)
        rows = [(labels[row], guesses[row], losses[row]) for row in hardest]
        logger.add_table("valid/hardest_table", rows, epoch, columns=["label", "guess", "loss"])
        logger.add_figure("valid/confusion", _confusion_figure(labels, guesses), epoch)

    def _save(self) -> None:
        state = {
            "model": self.model.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "epoch": self.epoch,
            "batch": self.batch,
        }
        self.logger.add_checkpoint("ckpt_latest", state, EpochNumber(self.epoch))
        self.logger.add_checkpoint(None, state, EpochNumber(self.epoch), blocking=False)


def enlarged(images: Tensor) -> Tensor:
    return nn.functional.interpolate(images, scale_factor=8)


def _confusion_figure(labels: Tensor, guesses: Tensor) -> Figure:
    classes = int(labels.max()) + 1
    counts = torch.bincount(labels * classes + guesses, minlength=classes**2)
    figure = Figure(figsize=(4, 3.4), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(axes.imshow(counts.view(classes, classes), cmap="Blues"))
    axes.set(xlabel="guess", ylabel="label", xticks=range(classes), yticks=range(classes))
    return figure
