"""Watching a model's gradients and parameters, from the optimizer's side."""

from sglog.watching.watcher import Watcher, to_count, to_models, to_settings

__all__ = ["Watcher", "to_count", "to_models", "to_settings"]
