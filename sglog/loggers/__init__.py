"""The public face: the loggers, and the ways to make one from a config."""

from sglog.loggers import registry
from sglog.loggers.amendments import Edit, amending
from sglog.loggers.base import BaseLogger, to_logger
from sglog.loggers.clearml import ClearMLLogger
from sglog.loggers.config_file import load_config
from sglog.loggers.create import create_logger, normalized_config
from sglog.loggers.metrics_callback import MetricsCallback
from sglog.loggers.mlflow import MLflowLogger
from sglog.loggers.reduce import reduce_metrics
from sglog.loggers.registry import register_logger
from sglog.loggers.signatures import lists_options
from sglog.loggers.tensorboard import TensorBoardLogger
from sglog.loggers.trackio import TrackioLogger
from sglog.loggers.wandb import WandbLogger

__all__ = [
    "BaseLogger",
    "ClearMLLogger",
    "Edit",
    "MLflowLogger",
    "MetricsCallback",
    "TensorBoardLogger",
    "TrackioLogger",
    "WandbLogger",
    "amending",
    "create_logger",
    "lists_options",
    "load_config",
    "normalized_config",
    "reduce_metrics",
    "register_logger",
    "registry",
    "to_logger",
]
