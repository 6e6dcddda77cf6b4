"""A tiny BERT with random weights. As a script it trains, for a launcher to start."""

import sys

import torch
import transformers

import sglog
from sglog.integrations.transformers import TransformersCallback

DATA = [{"input_ids": torch.tensor([n, n + 1]), "labels": torch.tensor(n % 2)} for n in range(8)]


def trainer(logger, *callbacks, metrics=None, **arguments):
    """With None for a logger, it finds sglog by name."""
    config = transformers.BertConfig(
        vocab_size=16,
        hidden_size=8,
        num_hidden_layers=1,
        num_attention_heads=1,
        intermediate_size=8,
        max_position_embeddings=4,
    )
    defaults = {
        "output_dir": "out",
        "max_steps": 6,
        "logging_steps": 1,
        "eval_strategy": "steps",
        "eval_steps": 3,
        "save_steps": 2,
        "save_total_limit": 1,
        "per_device_train_batch_size": 2,
        "use_cpu": True,
        "report_to": [] if logger else "sglog",
        "disable_tqdm": True,
    }
    return transformers.Trainer(
        transformers.BertForSequenceClassification(config),
        transformers.TrainingArguments(**{**defaults, **arguments}),
        train_dataset=DATA,
        eval_dataset=DATA,
        compute_metrics=metrics,
        callbacks=[TransformersCallback(logger), *callbacks] if logger else list(callbacks),
    )


if __name__ == "__main__":
    with sglog.WandbLogger(storage_location=sys.argv[1]) as logger:
        trainer(logger, ddp_backend="gloo").train()
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
