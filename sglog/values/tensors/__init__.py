"""Inspecting torch models, and measuring tensors on their own device. Importing it loads torch."""

from sglog.values.tensors import measure, models
from sglog.values.tensors.models import communicates, unwrapped

__all__ = ["communicates", "measure", "models", "unwrapped"]
