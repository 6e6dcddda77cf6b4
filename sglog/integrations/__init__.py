"""One module a trainer. Each imports its trainer only when it is itself imported."""

from sglog.integrations._latest import latest_checkpoint

__all__ = ["latest_checkpoint"]
