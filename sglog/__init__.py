"""Log PyTorch training runs once: to local files, TensorBoard, Weights & Biases, MLflow and S3."""

from sglog import _compat
from sglog._util import LoggerError
from sglog.backends import Backend, RunInfo
from sglog.distributed import multi_process_safe
from sglog.format import Record
from sglog.loggers import (
    BaseLogger,
    ClearMLLogger,
    MetricsCallback,
    MLflowLogger,
    TensorBoardLogger,
    TrackioLogger,
    WandbLogger,
    create_logger,
    load_config,
    reduce_metrics,
    register_logger,
)
from sglog.reading import read_run, read_runs
from sglog.summary_writer import SummaryWriter
from sglog.values import Boxes, EpochNumber, GlobalBatchStepNumber, Image, Step
from sglog.version import __version__

_compat.register_moved_modules()

__all__ = [
    "Backend",
    "BaseLogger",
    "Boxes",
    "ClearMLLogger",
    "EpochNumber",
    "GlobalBatchStepNumber",
    "Image",
    "LoggerError",
    "MLflowLogger",
    "MetricsCallback",
    "Record",
    "RunInfo",
    "Step",
    "SummaryWriter",
    "TensorBoardLogger",
    "TrackioLogger",
    "WandbLogger",
    "__version__",
    "create_logger",
    "load_config",
    "multi_process_safe",
    "read_run",
    "read_runs",
    "reduce_metrics",
    "register_logger",
]
