"""The MLflow mirror."""

from sglog.backends.mlflow.backend import MLflowBackend

__all__ = ["MLflowBackend"]
