"""The MLflow backend. Importing this package does not load mlflow."""

from sglog.backends.mlflow.backend import MLflowBackend

__all__ = ["MLflowBackend"]
