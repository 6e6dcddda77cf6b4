"""The Weights & Biases backend. Importing this package does not load wandb."""

from sglog.backends.wandb.arguments import INIT_ARGUMENTS, WandbInitArguments
from sglog.backends.wandb.backend import WandbBackend

__all__ = ["INIT_ARGUMENTS", "WandbBackend", "WandbInitArguments"]
