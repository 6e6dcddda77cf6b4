"""Train on the digits with several processes: torchrun --nproc-per-node 2 examples/train_ddp.py"""

from __future__ import annotations

import argparse

import torch
import torch.distributed as dist
from torch import nn
from train_digits import load_splits, make_model

import sglog


def train(logger: sglog.BaseLogger, epochs: int) -> None:
    rank, ranks = dist.get_rank(), dist.get_world_size()
    (images, labels), (valid_images, valid_labels) = load_splits()
    torch.manual_seed(0)  # the same weights and the same shuffles on every rank
    model = nn.parallel.DistributedDataParallel(make_model())
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    logger.watch(model, log="all", log_freq=20, log_graph=True)

    for epoch in range(epochs):
        for batch in torch.randperm(len(images)).split(64):
            rows = batch[rank::ranks]
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images[rows]), labels[rows]).backward()
            optimizer.step()

        with torch.no_grad():
            logits, truth = model(valid_images[rank::ranks]), valid_labels[rank::ranks]
        own = {
            "valid/loss": nn.functional.cross_entropy(logits, truth),
            "valid/accuracy": (logits.argmax(1) == truth).float().mean(),
        }
        metrics = sglog.reduce_metrics(own, weight=len(truth))
        logger.add_scalars(metrics, sglog.EpochNumber(epoch))
        logger.add_checkpoint("ckpt_latest", model.module.state_dict(), sglog.EpochNumber(epoch))
        logger.upload()
        say(f"epoch {epoch}  accuracy {metrics['valid/accuracy']:.1%}")


@sglog.multi_process_safe
def say(message: str) -> None:
    print(message)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logger", default="tensorboard", metavar="KEY")
    parser.add_argument("--storage", default="local", metavar="WHERE")
    parser.add_argument("--epochs", type=int, default=6)
    given = parser.parse_args()

    dist.init_process_group("gloo")
    names = {"project_name": "sglog-examples", "experiment_name": "digits-ddp"}
    with sglog.create_logger(given.logger, storage_location=given.storage, **names) as logger:
        train(logger, given.epochs)
    say(f"The run is in {logger.local_dir()}")
    dist.barrier()  # a rank that leaves right after a collective can abort or hang in gloo
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
