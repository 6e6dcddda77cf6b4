"""Logging a model's gradients and parameters at optimizer steps, for `BaseLogger.watch`.

A logger has one `Watcher`, which has a `ModelWatch` for each model and learns of the steps from
`optimizer_hooks`. Importing this package loads torch.
"""

from sglog.watching.watcher import Watcher, to_count, to_models, to_settings

__all__ = ["Watcher", "to_count", "to_models", "to_settings"]
