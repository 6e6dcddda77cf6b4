"""The limits of what an MLflow store takes, and how a text is cut to fit one."""

from __future__ import annotations

from sglog.backends.mlflow import names

MAX_METRICS = 990  # a batch has 1,000 entries, and some must be left for tags
MAX_BYTES = 900_000  # and 1 MB
MAX_TAG_VALUE = 5000  # the least that MLflow promises for every store
MAX_PARAM_VALUE = 6000


def fitted(text: str, limit: int) -> str:
    """Cut a text to `limit` characters, in such a way that texts that differ further on differ."""
    text = text.replace("\0", "\\0")  # databases refuse NUL
    return text if len(text) <= limit else names.with_digest(f"{text[: limit - 13]}...", text)
