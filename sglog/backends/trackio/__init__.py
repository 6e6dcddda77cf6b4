"""The backend for Trackio: its local store, a self-hosted server, or a Hugging Face Space."""

from sglog.backends.trackio.backend import TrackioBackend

__all__ = ["TrackioBackend"]
