"""Reading a logger's config from YAML or JSON."""

from __future__ import annotations

import os
from typing import Any

from sglog.values import read_config_file

# YAML would read the name `1.10` as 1.1, `007` as 7, `no` as False and `2024-05-01` as a date.
_TEXT_OPTIONS = {
    *("project_name", "experiment_name", "storage_location", "checkpoints_dir_path", "best_metric"),
    *("entity", "wandb_id", "id", "name", "group", "job_type", "notes", "tags", "mlflow_id"),
    "clearml_id",
}


def load_config(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Read a logger's config from a file, for `create_logger`.

    Args:
        path: A YAML file, or a JSON file if its name ends in ".json".

    Returns:
        The file's mapping. Names are kept as typed, so `experiment_name: 1.10` is "1.10".

    Raises:
        OSError: The file cannot be opened.
        ValueError: It is malformed, holds no mapping, or gives a key twice.
    """
    return read_config_file(path, _TEXT_OPTIONS)
