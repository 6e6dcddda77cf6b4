"""Log PyTorch training runs once: to local files, TensorBoard, Weights & Biases, MLflow and S3."""

from sglog.backends.base import Backend, RunInfo
from sglog.errors import LoggerError
from sglog.loggers.base import BaseLogger
from sglog.loggers.config_file import load_config
from sglog.loggers.create import create_logger
from sglog.loggers.mlflow import MLflowLogger
from sglog.loggers.registry import register_logger
from sglog.loggers.tensorboard import TensorBoardLogger
from sglog.loggers.wandb import WandbLogger
from sglog.metrics_callback import MetricsCallback
from sglog.ranks import multi_process_safe
from sglog.reading import read_run
from sglog.records import Record
from sglog.reduce import reduce_metrics
from sglog.values.steps import EpochNumber, GlobalBatchStepNumber, Step
from sglog.version import __version__

__all__ = [
    "Backend",
    "BaseLogger",
    "EpochNumber",
    "GlobalBatchStepNumber",
    "LoggerError",
    "MLflowLogger",
    "MetricsCallback",
    "Record",
    "RunInfo",
    "Step",
    "TensorBoardLogger",
    "WandbLogger",
    "__version__",
    "create_logger",
    "load_config",
    "multi_process_safe",
    "read_run",
    "reduce_metrics",
    "register_logger",
]
