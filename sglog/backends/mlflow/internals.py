"""The calls into MLflow's client that its public API has no counterpart for.

`server.MLflowServerApi` also overrides one private method of MLflow's `RestStore`.
"""

from __future__ import annotations

import functools
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from mlflow.tracking._tracking_service.utils import _get_store


def tracking_store(uri: str) -> Any:
    """Return MLflow's store for a tracking URI, such as a database's."""
    return _get_store(uri)


def upload_to_s3(repository: Any, path: Path, bucket: str, key: str, **options: Any) -> None:
    """Upload a file as an S3 artifact repository does, with further `options` for boto3."""
    upload = functools.partial(repository._get_s3_client().upload_file, **options)
    repository._upload_file(SimpleNamespace(upload_file=upload), str(path), bucket, key)
