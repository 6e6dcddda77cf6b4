"""Keeping the peers offline and away from the user's accounts, and describing the machine."""

from __future__ import annotations

import atexit
import os
import platform
import shutil
import tempfile
from importlib.metadata import version

_PACKAGES = ("torch", "numpy", "pillow", "tensorboard", "wandb", "expman-rs", "trackio")


def isolate() -> None:
    """Set the peers' environment variables. Call it before importing any of them."""
    foreign = ("AWS_", "WANDB_", "TRACKIO_", "EXPMAN_", "HF_")
    for name in [name for name in os.environ if name.startswith(foreign)]:
        del os.environ[name]
    os.environ.update(WANDB_MODE="offline", WANDB_SILENT="true", WANDB_ERROR_REPORTING="false")
    # wandb's system monitor would ask a cloud's metadata service which machine this is.
    os.environ.update(WANDB_X_DISABLE_STATS="true", WANDB_X_DISABLE_META="true")
    home = tempfile.mkdtemp(prefix="sglog-benchmark-")
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", DO_NOT_TRACK="1")
    os.environ.update(HF_HOME=home, TRACKIO_DIR=home)


def describe_machine() -> str:
    """Return one line with the number of cores, and the versions that the figures depend on."""
    versions = ", ".join(f"{name} {version(name)}" for name in _PACKAGES)
    return f"{os.cpu_count()} cores, Python {platform.python_version()}, {versions}"
